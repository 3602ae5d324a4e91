/*
 * BPF that skips a function's probe when the call has been seen already: see symbolize/placement.h.
 */
#pragma once

#include "query/bpf/emitter.h"

/* Tests the site's guard, and then does as emit_function_inputs. */
void emit_guarded_inputs(struct emitter *emitter, const struct probe_site *site);
