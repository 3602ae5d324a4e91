/*
 * Turns a routine into BPF. Values stay in the frame, whose contents the verifier does not track,
 * so its paths merge again at once and its work grows only with the length of the code.
 */
#pragma once

#include "query/bpf/emitter.h"

/* Returns false if the program is too long. A loop's body becomes a function after the main one. */
bool emit_program(struct emitter *emitter);
