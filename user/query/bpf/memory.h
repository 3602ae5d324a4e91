/* BPF that reads memory. If it may sleep, it faults the process's pages in and tries again. */
#pragma once

#include "query/bpf/emitter.h"

/* OP_READ, OP_READ_STRING and OP_APPEND. */
void emit_read(struct emitter *emitter, const struct instruction *step);
void emit_read_string(struct emitter *emitter, const struct instruction *step);
void emit_append(struct emitter *emitter, const struct instruction *step);
/* Counts the fault, and marks the argument that is being fetched as unreadable. */
void emit_read_failure(struct emitter *emitter, enum fault fault);
