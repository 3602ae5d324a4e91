/* BPF that fetches arguments from a process's registers and memory. */
#pragma once

#include "query/bpf/emitter.h"

/* A tracepoint's inputs, as the hook of struct probe_type. */
void emit_tracepoint_inputs(struct emitter *emitter, const struct probe_site *site);
/* A function's: its integer arguments at its first instruction, or its result at a return. */
void emit_function_inputs(struct emitter *emitter, const struct probe_site *site);
/*
 * At a function's entry or its return instruction, puts the address that it returns to in the slot.
 */
void emit_return_address(struct emitter *emitter, uint32_t slot);
void emit_operand(struct emitter *emitter, struct operand operand, uint32_t slot);
