/* The start of a program, which runs before its routine. */
#pragma once

#include "query/bpf/emitter.h"

/* Finds the frame and fills in the inputs. A hit that is not for this query jumps to `done`. */
void emit_entry(struct emitter *emitter, uint32_t done);
/* What follows `done`. */
void emit_exit(struct emitter *emitter);
