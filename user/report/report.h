/* The reports on where time or memory went. Each has a row in report/views.c. */
#pragma once

#include "analysis/view.h"

#define REPORT_MAX_SLOWEST 100000

#define REPORT_NO_TIMES \
	"waits were not recorded, so the kinds of time are unknown; record with --why"

view_function report_tree, report_time, report_diff, report_hot_spots, report_slowest, report_html;
