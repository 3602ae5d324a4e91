/* uprobe:PATH:FUNCTION and uretprobe:PATH:FUNCTION. */
#pragma once

#include "query/tree/script.h"

extern const struct probe_type probe_type_uprobe, probe_type_uretprobe;
