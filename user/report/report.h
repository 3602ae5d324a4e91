/* The reports on where time or memory went. Each has a row in report/views.c. */
#pragma once

#include "analysis/view.h"

#define REPORT_MAX_SLOWEST 100000

view_function report_tree, report_hot_spots, report_slowest, report_html;
