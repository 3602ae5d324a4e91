#include "query/bpf/emit.h"

#include "query/bpf/entry.h"
#include "query/bpf/maps.h"
#include "query/bpf/memory.h"

static const uint8_t operations[] = {
	[OP_ADD] = BPF_ADD,
	[OP_SUBTRACT] = BPF_SUB,
	[OP_MULTIPLY] = BPF_MUL,
	[OP_DIVIDE] = BPF_DIV,
	[OP_REMAINDER] = BPF_MOD,
	[OP_AND] = BPF_AND,
	[OP_OR] = BPF_OR,
	[OP_XOR] = BPF_XOR,
	[OP_SHIFT_LEFT] = BPF_LSH,
	[OP_SHIFT_RIGHT] = BPF_RSH,
	[OP_SHIFT_RIGHT_SIGNED] = BPF_ARSH,
	[OP_EQUAL] = BPF_JEQ,
	[OP_NOT_EQUAL] = BPF_JNE,
	[OP_LESS] = BPF_JLT,
	[OP_LESS_SIGNED] = BPF_JSLT,
};

static void emit_arithmetic(struct emitter *emitter, const struct instruction *step)
{
	const bool shifts = step->opcode == OP_SHIFT_LEFT || step->opcode == OP_SHIFT_RIGHT ||
			    step->opcode == OP_SHIFT_RIGHT_SIGNED;
	const bool divides = step->opcode == OP_DIVIDE || step->opcode == OP_REMAINDER;
	struct term b = step->b;

	emit_term(emitter->out, R0, step->a);
	b.number &= shifts && !b.is_slot ? WORD_BITS - 1 : UINT64_MAX;
	if (shifts && b.is_slot) {
		emit_term(emitter->out, R1, b);
		emit_math(emitter->out, BPF_AND, R1, constant(WORD_BITS - 1));
		emit_between(emitter->out, operations[step->opcode], R0, R1);
	} else if (divides && !b.is_slot && (int64_t)b.number <= 0) {
		/* The verifier refuses an immediate 0, and not every JIT sign-extends one. */
		emit_set(emitter->out, SLOT_SPARE, b);
		emit_math(emitter->out, operations[step->opcode], R0, in_slot(SLOT_SPARE));
	} else {
		emit_math(emitter->out, operations[step->opcode], R0, b);
	}
	emit_store(emitter->out, step->to, R0);
}

static void emit_comparison(struct emitter *emitter, const struct instruction *step)
{
	const uint32_t done = emit_new_label(emitter->out);

	emit_term(emitter->out, R1, step->a);
	emit_term(emitter->out, R0, constant(1));
	emit_branch(emitter->out, operations[step->opcode], R1, step->b, done);
	emit_term(emitter->out, R0, constant(0));
	emit_label(emitter->out, done);
	emit_store(emitter->out, step->to, R0);
}

/* Without a branch: fills the bits below the highest, then counts them. */
static void emit_bit_length(struct emitter *emitter, const struct instruction *step)
{
	static const uint64_t masks[] = { 0x5555555555555555, 0x3333333333333333,
					  0x0f0f0f0f0f0f0f0f };

	emit_term(emitter->out, R0, step->a);
	for (unsigned int shift = 1; shift < WORD_BITS; shift *= 2) {
		emit_between(emitter->out, BPF_MOV, R1, R0);
		emit_math(emitter->out, BPF_RSH, R1, constant(shift));
		emit_between(emitter->out, BPF_OR, R0, R1);
	}
	for (unsigned int i = 0; i < ARRAY_SIZE(masks); i++) {
		emit_between(emitter->out, BPF_MOV, R1, R0);
		emit_math(emitter->out, BPF_RSH, R1, constant(1U << i));
		emit_math(emitter->out, BPF_AND, R1, constant(masks[i]));
		emit_math(emitter->out, BPF_AND, R0, constant(masks[i]));
		emit_between(emitter->out, BPF_ADD, R0, R1);
	}
	emit_math(emitter->out, BPF_MUL, R0, constant(0x0101010101010101));
	emit_math(emitter->out, BPF_RSH, R0, constant(WORD_BITS - 8));
	emit_store(emitter->out, step->to, R0);
}

static void emit_differ(struct emitter *emitter, const struct instruction *step)
{
	emit_term(emitter->out, R0, constant(0));
	for (uint32_t at = 0; at < step->size; at += WORD) {
		emit_term(emitter->out, R1, in_slot(step->a.number + at));
		emit_math(emitter->out, BPF_XOR, R1, in_slot(step->b.number + at));
		emit_between(emitter->out, BPF_OR, R0, R1);
	}
	emit_store(emitter->out, step->to, R0);
}

static void emit_pick(struct emitter *emitter, const struct instruction *step)
{
	const uint32_t done = emit_new_label(emitter->out);

	emit_term(emitter->out, R0, constant(0));
	emit_term(emitter->out, R1, step->b);
	emit_branch(emitter->out, BPF_JGT, R1, constant(step->size), done);
	emit_between(emitter->out, BPF_MOV, R2, FRAME);
	emit_between(emitter->out, BPF_ADD, R2, R1);
	emit_load(emitter->out, R0, R2, step->a.number);
	emit_label(emitter->out, done);
	emit_store(emitter->out, step->to, R0);
}

static void emit_stop(struct emitter *emitter, const struct instruction *step)
{
	if (step->size) {
		emit_term(emitter->out, R0, step->a);
		emit_global(emitter->out, R1, GLOBAL(status));
		emit_raw(emitter->out, BPF_STX | BPF_MEM | BPF_DW, R1, R0, 0, 0);
	}
	emit_count(emitter->out, GLOBAL(is_stopped));
}

static void emit_clock_offset(struct emitter *emitter, const struct instruction *step)
{
	const uint32_t done = emit_new_label(emitter->out);

	emit_term(emitter->out, R0, constant(0));
	emit_term(emitter->out, R1, step->a);
	emit_branch(emitter->out, BPF_JGT, R1, constant(CLOCK_COUNT), done);
	emit_math(emitter->out, BPF_LSH, R1, constant(3));
	emit_global(emitter->out, R2, GLOBAL(clock_offsets));
	emit_between(emitter->out, BPF_ADD, R2, R1);
	emit_load(emitter->out, R0, R2, 0);
	emit_label(emitter->out, done);
	emit_store(emitter->out, step->to, R0);
}

static void emit_builtin(struct emitter *emitter, const struct instruction *step)
{
	if (step->builtin->emit) {
		step->builtin->emit(emitter, step);
		return;
	}
	emit_call(emitter->out, step->builtin->helper);
	emit_store(emitter->out, step->to, R0);
}

static void emit_step(struct emitter *emitter, const struct instruction *step)
{
	switch (step->opcode) {
	case OP_EQUAL:
	case OP_NOT_EQUAL:
	case OP_LESS:
	case OP_LESS_SIGNED:
		emit_comparison(emitter, step);
		break;
	case OP_BIT_LENGTH:
		emit_bit_length(emitter, step);
		break;
	case OP_MOVE:
		emit_set(emitter->out, step->to, step->a);
		break;
	case OP_COPY:
		emit_copy(emitter->out, step->to, FRAME, step->a.number, step->size);
		break;
	case OP_ZERO:
		emit_zero(emitter->out, step->to, step->size);
		break;
	case OP_DIFFER:
		emit_differ(emitter, step);
		break;
	case OP_PICK:
		emit_pick(emitter, step);
		break;
	case OP_APPEND:
		emit_append(emitter, step);
		break;
	case OP_JUMP_IF:
	case OP_JUMP_UNLESS:
		emit_term(emitter->out, R0, step->a);
		emit_branch(emitter->out, step->opcode == OP_JUMP_IF ? BPF_JNE : BPF_JEQ, R0,
			    constant(0), step->label);
		break;
	case OP_PID:
	case OP_TID:
		emit_load(emitter->out, R0, FRAME, step->opcode == OP_PID ? SLOT_PID : SLOT_TID);
		emit_store(emitter->out, step->to, R0);
		break;
	case OP_THREAD:
		emit_call(emitter->out, BPF_FUNC_get_current_task);
		emit_store(emitter->out, step->to, R0);
		break;
	case OP_CLOCK_OFFSET:
		emit_clock_offset(emitter, step);
		break;
	case OP_BUILTIN:
		emit_builtin(emitter, step);
		break;
	case OP_READ:
		emit_read(emitter, step);
		break;
	case OP_READ_STRING:
		emit_read_string(emitter, step);
		break;
	case OP_SEND:
		emit_send(emitter, step);
		break;
	case OP_FAULT:
		emit_count(emitter->out, GLOBAL(faults) + (size_t)step->size * WORD);
		break;
	case OP_STOP:
		emit_stop(emitter, step);
		break;
	default:
		if (step->map)
			emit_map_use(emitter, step);
		else
			emit_arithmetic(emitter, step);
	}
}

/* Leaves out dead code, which the verifier refuses. Returns whether the end is reached. */
static bool emit_steps(struct emitter *emitter, const struct instruction *code, size_t next,
		       size_t end)
{
	bool is_reached = true;

	for (; next < end; next++) {
		const struct instruction *step = &code[next];

		if (step->opcode == OP_LABEL) {
			is_reached |= assembler_awaits_label(emitter->out, next);
			emit_label(emitter->out, next);
		} else if (!is_reached) {
			continue;
		} else if (step->opcode == OP_JUMP) {
			emit_jump(emitter->out, step->label);
			is_reached = false;
		} else if (step->opcode == OP_BREAK) {
			emit_return(emitter->out, 1);
			is_reached = false;
		} else if (step->opcode == OP_LOOP || step->opcode == OP_MAP_LOOP) {
			const uint32_t callback = emit_new_label(emitter->out);

			vector_push(&emitter->loops, (struct jump){ next, callback });
			emit_loop(emitter, step, callback);
			next = step->label;
		} else {
			emit_step(emitter, step);
		}
	}
	return is_reached;
}

/* The kernel walks a map under a lock that must not be held while asleep. */
static bool is_in_map_loop(const struct instruction *code, size_t index)
{
	for (size_t i = 0; i <= index; i++) {
		if (code[i].opcode == OP_MAP_LOOP && code[i].label > index)
			return true;
	}
	return false;
}

bool emit_program(struct emitter *emitter)
{
	const struct routine *routine = emitter->sites[0]->routine;
	const struct instruction *code = routine->instructions.items;
	const bool is_sleepable = probe_type_has(emitter->sites[0]->type, PROBE_IN_FILE);
	uint32_t done;

	/* The first labels stand for the routine's instructions, by index. */
	while ((done = emit_new_label(emitter->out)) < routine->instructions.count)
		continue;
	vector_push(&emitter->functions, (struct bpf_func_info){ 0, emitter->kernel->main_type });
	emitter->may_sleep = is_sleepable;
	emitter->done = done;
	emit_entry(emitter, done);
	emit_steps(emitter, code, 0, routine->instructions.count);
	emit_label(emitter->out, done);
	emit_exit(emitter);
	for (size_t i = 0; i < emitter->loops.count; i++) {
		const struct jump loop = emitter->loops.items[i];

		vector_push(&emitter->functions,
			    (struct bpf_func_info){ emitter->out->code.count,
						    emitter->kernel->callback_type });
		emitter->may_sleep = is_sleepable && !is_in_map_loop(code, loop.from);
		emit_label(emitter->out, loop.label);
		emit_callback_start(emitter, &code[loop.from]);
		if (emit_steps(emitter, code, loop.from + 1, code[loop.from].label))
			emit_return(emitter->out, 0);
	}
	return assembler_link(emitter->out);
}
