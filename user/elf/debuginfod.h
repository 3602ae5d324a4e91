/* Fetches debug files from debuginfod servers, if the user has named any. */
#pragma once

/* Its value is the servers' URLs. DEBUGINFOD_URLS alone does nothing, as distributions set that. */
#define DEBUGINFOD_VARIABLE "TRACENOTE_DEBUGINFOD"

/* The path of the file in debuginfod's cache, or NULL. The caller frees it. */
char *debuginfod_fetch(const char *build_id);
