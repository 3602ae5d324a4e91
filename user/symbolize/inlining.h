/* The calls that probes cannot see, as the compiler has inlined the function or its first part. */
#pragma once

#include "symbolize/functions.h"

/* Adds a remark if there are any, for the functions that were found and for others that match. */
void functions_remark_on_inlining(struct function_finder *finder);
