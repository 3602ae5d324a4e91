/* Traces in other tools' formats (docs/viewing.md). */
#pragma once

#include "analysis/view.h"

view_function export_perfetto, export_chrome, export_pprof, export_folded, export_otlp;
