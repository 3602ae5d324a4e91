/*
 * Bounds the time and the memory that reading debug information takes, over all files. A megabyte
 * of it can be laid out to keep libdw busy for hours, or to make it allocate without end.
 */
#pragma once

#include "dwarf/code.h"

/*
 * Calls `work`, unless the file has been given up. Returns false if it was not called, or was left
 * half done inside libdw, which gives the file up. Calls do not nest.
 */
bool code_file_within_budget(struct code_file *code, void (*work)(void *context), void *context);
bool code_budget_has_run_out(void);
