/* Requests that wait for the tracer's answer. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <tracenote/wire.h>

/* Returns the answer, which is 0 or a negative errno. It preserves errno. */
int request_make(enum request_kind kind, const char *text, size_t length);
