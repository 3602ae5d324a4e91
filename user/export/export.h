/* Traces in other tools' formats. Each has a row in report/views.c. */
#pragma once

#include "analysis/view.h"

view_function export_perfetto, export_chrome, export_pprof, export_folded, export_otlp;
