/* Arithmetic and control flow. A loop's body becomes a callback, after the main function. */
#include "query/bpf/emit.h"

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
	const bool shifts = step->opcode >= OP_SHIFT_LEFT;
	const bool divides = step->opcode == OP_DIVIDE || step->opcode == OP_REMAINDER;
	struct term b = step->b;

	emit_term(emitter, R0, step->a);
	b.number &= shifts && !b.is_slot ? 63 : UINT64_MAX;
	if (shifts && b.is_slot) {
		emit_term(emitter, R1, b);
		emit_math(emitter, BPF_AND, R1, constant(63));
		emit_between(emitter, operations[step->opcode], R0, R1);
	} else if (divides && !b.is_slot && (int64_t)b.number <= 0) {
		/* The verifier refuses a constant 0, and an immediate is not always extended. */
		emit_set(emitter, SLOT_SPARE, b);
		emit_math(emitter, operations[step->opcode], R0, in_slot(SLOT_SPARE));
	} else {
		emit_math(emitter, operations[step->opcode], R0, b);
	}
	emit_store(emitter, step->to, R0);
}

static void emit_comparison(struct emitter *emitter, const struct instruction *step)
{
	const uint32_t done = emit_new_label(emitter);

	emit_term(emitter, R1, step->a);
	emit_term(emitter, R0, constant(1));
	emit_branch(emitter, operations[step->opcode], R1, step->b, done);
	emit_term(emitter, R0, constant(0));
	emit_label(emitter, done);
	emit_store(emitter, step->to, R0);
}

/* Without a branch: fills the bits below the highest, then counts them. */
static void emit_bit_length(struct emitter *emitter, const struct instruction *step)
{
	static const uint64_t masks[] = { 0x5555555555555555, 0x3333333333333333,
					  0x0f0f0f0f0f0f0f0f };

	emit_term(emitter, R0, step->a);
	for (unsigned int shift = 1; shift < 64; shift *= 2) {
		emit_between(emitter, BPF_MOV, R1, R0);
		emit_math(emitter, BPF_RSH, R1, constant(shift));
		emit_between(emitter, BPF_OR, R0, R1);
	}
	for (unsigned int i = 0; i < ARRAY_SIZE(masks); i++) {
		emit_between(emitter, BPF_MOV, R1, R0);
		emit_math(emitter, BPF_RSH, R1, constant(1U << i));
		emit_math(emitter, BPF_AND, R1, constant(masks[i]));
		emit_math(emitter, BPF_AND, R0, constant(masks[i]));
		emit_between(emitter, BPF_ADD, R0, R1);
	}
	emit_math(emitter, BPF_MUL, R0, constant(0x0101010101010101));
	emit_math(emitter, BPF_RSH, R0, constant(56));
	emit_store(emitter, step->to, R0);
}

static void emit_differ(struct emitter *emitter, const struct instruction *step)
{
	emit_term(emitter, R0, constant(0));
	for (uint32_t at = 0; at < step->size; at += WORD) {
		emit_term(emitter, R1, in_slot(step->a.number + at));
		emit_math(emitter, BPF_XOR, R1, in_slot(step->b.number + at));
		emit_between(emitter, BPF_OR, R0, R1);
	}
	emit_store(emitter, step->to, R0);
}

static void emit_pick(struct emitter *emitter, const struct instruction *step)
{
	const uint32_t done = emit_new_label(emitter);

	emit_term(emitter, R0, constant(0));
	emit_term(emitter, R1, step->b);
	emit_branch(emitter, BPF_JGT, R1, constant(step->size), done);
	emit_between(emitter, BPF_MOV, R2, FRAME);
	emit_between(emitter, BPF_ADD, R2, R1);
	emit_load(emitter, R0, R2, step->a.number);
	emit_label(emitter, done);
	emit_store(emitter, step->to, R0);
}

static void emit_stop(struct emitter *emitter, const struct instruction *step)
{
	if (step->size) {
		emit_term(emitter, R0, step->a);
		emit_global(emitter, R1, GLOBAL(status));
		emit_raw(emitter, BPF_STX | BPF_MEM | BPF_DW, R1, R0, 0, 0);
	}
	emit_count(emitter, GLOBAL(is_stopped));
}

static void emit_step(struct emitter *emitter, const struct instruction *step)
{
	switch (step->opcode) {
	case OP_BIT_LENGTH:
		emit_bit_length(emitter, step);
		break;
	case OP_MOVE:
		emit_set(emitter, step->to, step->a);
		break;
	case OP_COPY:
		emit_copy(emitter, step->to, FRAME, step->a.number, step->size);
		break;
	case OP_ZERO:
		emit_zero(emitter, step->to, step->size);
		break;
	case OP_DIFFER:
		emit_differ(emitter, step);
		break;
	case OP_PICK:
		emit_pick(emitter, step);
		break;
	case OP_JUMP_IF:
	case OP_JUMP_UNLESS:
		emit_term(emitter, R0, step->a);
		emit_branch(emitter, step->opcode == OP_JUMP_IF ? BPF_JNE : BPF_JEQ, R0,
			    constant(0), step->label);
		break;
	case OP_BUILTIN:
	case OP_STACK:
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
		emit_count(emitter, GLOBAL(faults) + (size_t)step->size * WORD);
		break;
	case OP_STOP:
		emit_stop(emitter, step);
		break;
	default:
		if (step->map)
			emit_map_use(emitter, step);
		else if (step->opcode >= OP_EQUAL)
			emit_comparison(emitter, step);
		else
			emit_arithmetic(emitter, step);
	}
}

/* The verifier refuses code that nothing leads to. Returns whether the end is reached. */
static bool emit_steps(struct emitter *emitter, const struct instruction *code, size_t next,
		       size_t end)
{
	bool is_reached = true;

	for (; next < end; next++) {
		const struct instruction *step = &code[next];

		if (step->opcode == OP_LABEL) {
			is_reached |= emitter->labels.items[next] == LABEL_WANTED;
			emit_label(emitter, next);
		} else if (!is_reached) {
			continue;
		} else if (step->opcode == OP_JUMP) {
			emit_jump(emitter, step->label);
			is_reached = false;
		} else if (step->opcode == OP_BREAK) {
			emit_return(emitter, 1);
			is_reached = false;
		} else if (step->opcode == OP_LOOP || step->opcode == OP_MAP_LOOP) {
			const uint32_t callback = emit_new_label(emitter);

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
	const bool is_sleepable = emitter->sites[0]->kind < PROBE_PROFILE;
	uint32_t done;

	while ((done = emit_new_label(emitter)) < routine->instructions.count)
		continue;
	vector_push(&emitter->functions, (struct bpf_func_info){ 0, emitter->kernel->main_type });
	emitter->may_sleep = is_sleepable;
	emit_entry(emitter, done);
	emit_steps(emitter, code, 0, routine->instructions.count);
	emit_label(emitter, done);
	emit_return(emitter, 0);
	for (size_t i = 0; i < emitter->loops.count; i++) {
		const struct jump loop = emitter->loops.items[i];

		vector_push(&emitter->functions,
			    (struct bpf_func_info){ emitter->code.count,
						    emitter->kernel->callback_type });
		emitter->may_sleep = is_sleepable && !is_in_map_loop(code, loop.from);
		emit_label(emitter, loop.label);
		emit_callback_start(emitter, &code[loop.from]);
		if (emit_steps(emitter, code, loop.from + 1, code[loop.from].label))
			emit_return(emitter, 0);
	}
	return emit_link(emitter);
}
