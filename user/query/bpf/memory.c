#include "query/bpf/memory.h"

#include "template/format.h"

#define SMALLEST_PAGE 4096

/* Reads r9 + `extra` bytes at the address in r8. */
static void call_reader(struct emitter *emitter, enum bpf_func_id helper, uint32_t to,
			uint32_t extra)
{
	emit_address(emitter->out, R1, to);
	emit_between(emitter->out, BPF_MOV, R2, R9);
	emit_math(emitter->out, BPF_ADD, R2, constant(extra));
	emit_between(emitter->out, BPF_MOV, R3, R8);
	emit_call(emitter->out, helper);
}

static void start_read(struct emitter *emitter, const struct instruction *step, uint32_t most,
		       uint32_t failed)
{
	emit_term(emitter->out, R8, step->a);
	emit_term(emitter->out, R9, step->b);
	emit_zero(emitter->out, step->to, step->size);
	if (step->b.is_slot)
		emit_branch(emitter->out, BPF_JGT, R9, constant(most), failed);
}

void emit_read_failure(struct emitter *emitter, enum fault fault)
{
	emit_count(emitter->out, GLOBAL(faults) + (size_t)fault * WORD);
	if (!emitter->unreadable_slot)
		return;
	emit_load(emitter->out, R1, FRAME, emitter->unreadable_slot);
	emit_math(emitter->out, BPF_OR, R1, constant(emitter->argument_bit));
	emit_store(emitter->out, emitter->unreadable_slot, R1);
}

/* If the address may be the kernel's and is, this reads it, and goes to one of the labels. */
static void try_kernel(struct emitter *emitter, const struct instruction *step, uint32_t done,
		       uint32_t failed)
{
	const uint32_t is_users = emit_new_label(emitter->out);
	const bool is_string = step->opcode == OP_READ_STRING;

	if (!step->c.number)
		return;
	emit_branch(emitter->out, BPF_JSGE, R8, constant(0), is_users);
	call_reader(emitter,
		    is_string ? BPF_FUNC_probe_read_kernel_str : BPF_FUNC_probe_read_kernel,
		    step->to, is_string);
	emit_branch(emitter->out, BPF_JSGE, R0, constant(0), done);
	emit_jump(emitter->out, failed);
	emit_label(emitter->out, is_users);
}

void emit_read(struct emitter *emitter, const struct instruction *step)
{
	const uint32_t failed = emit_new_label(emitter->out), done = emit_new_label(emitter->out);

	start_read(emitter, step, step->size, done);
	try_kernel(emitter, step, done, failed);
	call_reader(emitter, BPF_FUNC_probe_read_user, step->to, 0);
	emit_branch(emitter->out, BPF_JEQ, R0, constant(0), done);
	if (emitter->may_sleep) {
		call_reader(emitter, BPF_FUNC_copy_from_user, step->to, 0);
		emit_branch(emitter->out, BPF_JEQ, R0, constant(0), done);
	}
	emit_label(emitter->out, failed);
	emit_read_failure(emitter, FAULT_READ);
	emit_label(emitter->out, done);
}

static void try_string(struct emitter *emitter, const struct instruction *step, uint32_t done)
{
	call_reader(emitter, BPF_FUNC_probe_read_user_str, step->to, 1);
	emit_branch(emitter->out, BPF_JSGT, R0, constant(0), done);
}

/* Faults in the page of the address in r8, or the one after it. */
static void touch_page(struct emitter *emitter, bool is_next)
{
	emit_address(emitter->out, R1, SLOT_SPARE);
	emit_term(emitter->out, R2, constant(1));
	emit_between(emitter->out, BPF_MOV, R3, R8);
	if (is_next) {
		emit_math(emitter->out, BPF_OR, R3, constant(SMALLEST_PAGE - 1));
		emit_math(emitter->out, BPF_ADD, R3, constant(1));
	}
	emit_call(emitter->out, BPF_FUNC_copy_from_user);
}

void emit_read_string(struct emitter *emitter, const struct instruction *step)
{
	const uint32_t failed = emit_new_label(emitter->out), done = emit_new_label(emitter->out);

	start_read(emitter, step, step->size - 1, done);
	emit_set(emitter->out, step->second, constant(VALUE_NULL));
	emit_branch(emitter->out, BPF_JEQ, R8, constant(0), done);
	emit_set(emitter->out, step->second, constant(VALUE_OK));
	try_kernel(emitter, step, done, failed);
	try_string(emitter, step, done);
	for (int page = 0; emitter->may_sleep && page < 2; page++) {
		touch_page(emitter, page);
		try_string(emitter, step, done);
	}
	/* A string with a length and no NUL may end where its mapping does. */
	call_reader(emitter, BPF_FUNC_probe_read_user, step->to, 0);
	emit_branch(emitter->out, BPF_JEQ, R0, constant(0), done);
	emit_label(emitter->out, failed);
	emit_set(emitter->out, step->second, constant(VALUE_UNREADABLE));
	emit_read_failure(emitter, FAULT_READ);
	emit_label(emitter->out, done);
}

void emit_append(struct emitter *emitter, const struct instruction *step)
{
	const uint32_t done = emit_new_label(emitter->out);

	emit_term(emitter->out, R8, in_slot(step->second));
	emit_branch(emitter->out, BPF_JGE, R8, constant(step->size), done);
	emit_address(emitter->out, R1, step->to);
	emit_between(emitter->out, BPF_ADD, R1, R8);
	emit_term(emitter->out, R2, constant(step->size));
	emit_between(emitter->out, BPF_SUB, R2, R8);
	emit_address(emitter->out, R3, step->a.number);
	emit_call(emitter->out, BPF_FUNC_probe_read_kernel_str);
	emit_branch(emitter->out, BPF_JSLE, R0, constant(0), done);
	emit_between(emitter->out, BPF_ADD, R0, R8);
	emit_math(emitter->out, BPF_SUB, R0, constant(1));
	emit_store(emitter->out, step->second, R0);
	emit_label(emitter->out, done);
}
