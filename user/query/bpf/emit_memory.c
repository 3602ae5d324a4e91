/*
 * Builtins, and reads of the traced process. A read that fails is tried again, faulting pages in.
 */
#include "elf/file.h"
#include "query/bpf/emit.h"
#include "template/format.h"

#define SMALLEST_PAGE 4096
#define INSTRUCTION_POINTER (HOST_MACHINE == EM_X86_64 ? REGISTER_X86_IP : REGISTER_ARM64_PC)

/* r8 is the address and r9 the length. `extra` is added to that. */
static void call_reader(struct emitter *emitter, enum bpf_func_id helper, uint32_t to,
			uint32_t extra)
{
	emit_address(emitter, R1, to);
	emit_between(emitter, BPF_MOV, R2, R9);
	emit_math(emitter, BPF_ADD, R2, constant(extra));
	emit_between(emitter, BPF_MOV, R3, R8);
	emit_call(emitter, helper);
}

static void start_read(struct emitter *emitter, const struct instruction *step, uint32_t most,
		       uint32_t failed)
{
	emit_term(emitter, R8, step->a);
	emit_term(emitter, R9, step->b);
	emit_zero(emitter, step->to, step->size);
	if (step->b.is_slot)
		emit_branch(emitter, BPF_JGT, R9, constant(most), failed);
}

void emit_read_failure(struct emitter *emitter, enum fault fault)
{
	emit_count(emitter, GLOBAL(faults) + (size_t)fault * WORD);
	if (!emitter->unreadable_slot)
		return;
	emit_load(emitter, R1, FRAME, emitter->unreadable_slot);
	emit_math(emitter, BPF_OR, R1, constant(emitter->argument_bit));
	emit_store(emitter, emitter->unreadable_slot, R1);
}

void emit_read(struct emitter *emitter, const struct instruction *step)
{
	const uint32_t done = emit_new_label(emitter);

	start_read(emitter, step, step->size, done);
	call_reader(emitter, BPF_FUNC_probe_read_user, step->to, 0);
	emit_branch(emitter, BPF_JEQ, R0, constant(0), done);
	if (emitter->may_sleep) {
		call_reader(emitter, BPF_FUNC_copy_from_user, step->to, 0);
		emit_branch(emitter, BPF_JEQ, R0, constant(0), done);
	}
	emit_read_failure(emitter, FAULT_READ);
	emit_label(emitter, done);
}

static void try_string(struct emitter *emitter, const struct instruction *step, uint32_t done)
{
	call_reader(emitter, BPF_FUNC_probe_read_user_str, step->to, 1);
	emit_branch(emitter, BPF_JSGT, R0, constant(0), done);
}

static void touch_page(struct emitter *emitter, bool is_next)
{
	emit_address(emitter, R1, SLOT_SPARE);
	emit_term(emitter, R2, constant(1));
	emit_between(emitter, BPF_MOV, R3, R8);
	if (is_next) {
		emit_math(emitter, BPF_OR, R3, constant(SMALLEST_PAGE - 1));
		emit_math(emitter, BPF_ADD, R3, constant(1));
	}
	emit_call(emitter, BPF_FUNC_copy_from_user);
}

void emit_read_string(struct emitter *emitter, const struct instruction *step)
{
	const uint32_t done = emit_new_label(emitter);

	start_read(emitter, step, step->size - 1, done);
	emit_set(emitter, step->second, constant(VALUE_NULL));
	emit_branch(emitter, BPF_JEQ, R8, constant(0), done);
	emit_set(emitter, step->second, constant(VALUE_OK));
	try_string(emitter, step, done);
	for (int page = 0; emitter->may_sleep && page < 2; page++) {
		touch_page(emitter, page);
		try_string(emitter, step, done);
	}
	/* A string with a length and no NUL may end where its mapping does. */
	call_reader(emitter, BPF_FUNC_probe_read_user, step->to, 0);
	emit_branch(emitter, BPF_JEQ, R0, constant(0), done);
	emit_set(emitter, step->second, constant(VALUE_UNREADABLE));
	emit_read_failure(emitter, FAULT_READ);
	emit_label(emitter, done);
}

static void emit_stack(struct emitter *emitter, const struct instruction *step)
{
	emit_between(emitter, BPF_MOV, R1, CONTEXT);
	emit_address(emitter, R2, step->to);
	emit_term(emitter, R3, constant(step->size));
	emit_term(emitter, R4, constant(BPF_F_USER_STACK));
	emit_call(emitter, BPF_FUNC_get_stack);
	if (emitter->sites[0]->kind == PROBE_URETPROBE && !emitter->sites[0]->replaces_return)
		emit_return_address(emitter, step->to);
}

static void load_clock_offset(struct emitter *emitter, struct term clock)
{
	const uint32_t done = emit_new_label(emitter);

	emit_term(emitter, R0, constant(0));
	emit_term(emitter, R1, clock);
	emit_branch(emitter, BPF_JGT, R1, constant(CLOCK_COUNT), done);
	emit_math(emitter, BPF_LSH, R1, constant(3));
	emit_global(emitter, R2, GLOBAL(clock_offsets));
	emit_between(emitter, BPF_ADD, R2, R1);
	emit_load(emitter, R0, R2, 0);
	emit_label(emitter, done);
}

void emit_builtin(struct emitter *emitter, const struct instruction *step)
{
	if (step->opcode == OP_STACK) {
		emit_stack(emitter, step);
		return;
	}
	switch (step->size) {
	case BUILTIN_PID:
	case BUILTIN_TID:
		emit_load(emitter, R0, FRAME, step->size == BUILTIN_PID ? SLOT_PID : SLOT_TID);
		break;
	case BUILTIN_UID:
	case BUILTIN_GID:
		emit_call(emitter, BPF_FUNC_get_current_uid_gid);
		emit_math(emitter, BPF_LSH, R0, constant(step->size == BUILTIN_UID ? 32 : 0));
		emit_math(emitter, BPF_RSH, R0, constant(32));
		break;
	case BUILTIN_COMM:
		emit_zero(emitter, step->to, 2 * WORD);
		emit_address(emitter, R1, step->to);
		emit_term(emitter, R2, constant(UINT64_C(2) * WORD));
		emit_call(emitter, BPF_FUNC_get_current_comm);
		return;
	case BUILTIN_CPU:
		emit_call(emitter, BPF_FUNC_get_smp_processor_id);
		break;
	case BUILTIN_RAND:
		emit_call(emitter, BPF_FUNC_get_prandom_u32);
		break;
	case BUILTIN_THREAD:
		/* Unlike its tid, this stays the same through an exec. */
		emit_call(emitter, BPF_FUNC_get_current_task);
		break;
	case BUILTIN_CLOCK_OFFSET:
		load_clock_offset(emitter, step->a);
		break;
	case BUILTIN_FUNC:
		emit_load(emitter, R0, CONTEXT, INSTRUCTION_POINTER * WORD);
		break;
	default:
		emit_call(emitter, BPF_FUNC_ktime_get_ns);
	}
	if (step->size == BUILTIN_ELAPSED) {
		emit_global(emitter, R1, GLOBAL(start_time));
		emit_load(emitter, R1, R1, 0);
		emit_between(emitter, BPF_SUB, R0, R1);
	}
	emit_store(emitter, step->to, R0);
}
