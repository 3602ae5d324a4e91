#include "query/bpf/guard.h"

#include "query/bpf/operands.h"

/* r1 = the thread's flag that it is on its way to a continuation, which then becomes `value`. */
static void swap_flag(struct emitter *emitter, bool value)
{
	const uint32_t none = emit_new_label(emitter->out);

	emit_thread_storage(emitter->out, emitter->kernel->continuing);
	emit_term(emitter->out, R1, constant(0));
	emit_branch(emitter->out, BPF_JEQ, R0, constant(0), none);
	emit_raw(emitter->out, BPF_LDX | BPF_MEM | BPF_W, R1, R0, 0, 0);
	emit_raw(emitter->out, BPF_ST | BPF_MEM | BPF_W, R0, 0, 0, value);
	emit_label(emitter->out, none);
}

static void skip_callers(struct emitter *emitter, const struct probe_site *site)
{
	emit_return_address(emitter, SLOT_SPARE);
	emit_math(emitter->out, BPF_AND, R0, constant(CODE_ADDRESS_BITS));
	emit_load(emitter->out, R1, CONTEXT, REGISTER_PROGRAM_COUNTER * WORD);
	emit_between(emitter->out, BPF_SUB, R0, R1);
	for (size_t i = 0; i < MAX_FUNCTION_PARTS && site->guard.parts[i].size; i++) {
		emit_between(emitter->out, BPF_MOV, R1, R0);
		emit_math(emitter->out, BPF_SUB, R1, constant(site->guard.parts[i].start + 1));
		emit_branch(emitter->out, BPF_JLT, R1, constant(site->guard.parts[i].size),
			    emitter->done);
	}
}

void emit_guarded_inputs(struct emitter *emitter, const struct probe_site *site)
{
	if (site->guard.loops || site->guard.test == GUARD_NOT_LOOPING)
		swap_flag(emitter, site->guard.loops);
	if (site->guard.test == GUARD_NOT_LOOPING)
		emit_branch(emitter->out, BPF_JNE, R1, constant(0), emitter->done);
	if (site->guard.skips_callers)
		skip_callers(emitter, site);
	emit_function_inputs(emitter, site);
}
