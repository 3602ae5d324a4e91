/* BPF for maps, loops and the output ring. */
#pragma once

#include "query/bpf/emitter.h"

/* OP_MAP_GET, OP_MAP_SET, OP_MAP_ADD, OP_MAP_RAISE and OP_MAP_DELETE. */
void emit_map_use(struct emitter *emitter, const struct instruction *step);
/* OP_LOOP and OP_MAP_LOOP, as a call of a helper that calls the body at label `callback`. */
void emit_loop(struct emitter *emitter, const struct instruction *step, uint32_t callback);
/* The start of that body, which recovers the context, the frame and the map's entry. */
void emit_callback_start(struct emitter *emitter, const struct instruction *loop);
void emit_send(struct emitter *emitter, const struct instruction *step);
