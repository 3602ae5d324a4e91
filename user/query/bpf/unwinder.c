#include "query/bpf/unwinder.h"

/* add $8,%rsp; ret. Python's trampolines end so, and keep no frame pointer. */
#define X86_POP_WORD_AND_RETURN 0xc308c48348
#define X86_POP_WORD_AND_RETURN_MASK 0xffffffffff
/* mov x8,#139; svc #0. This is the vDSO's signal trampoline, which has no unwind table. */
#define ARM64_CALL_SIGRETURN 0xd4000001d2801168

struct walk {
	struct assembler *out;
	const struct unwind_tables *tables;
	uint32_t state;
};

static uint32_t slot_of(const struct walk *walk, enum walk_word word)
{
	return walk->state + word * WORD;
}

static struct term value_of(const struct walk *walk, enum walk_word word)
{
	return in_slot(slot_of(walk, word));
}

static void set(const struct walk *walk, enum walk_word word, struct term value)
{
	emit_set(walk->out, slot_of(walk, word), value);
}

static void branch(const struct walk *walk, uint8_t test, enum walk_word word, struct term value,
		   uint32_t label)
{
	emit_term(walk->out, R0, value_of(walk, word));
	emit_branch(walk->out, test, R0, value, label);
}

/* The word becomes 0 if that memory cannot be read. */
static void read_word(const struct walk *walk, enum walk_word word, struct term address,
		      struct term offset)
{
	emit_term(walk->out, R3, address);
	emit_math(walk->out, BPF_ADD, R3, offset);
	emit_address(walk->out, R1, slot_of(walk, word));
	emit_term(walk->out, R2, constant(WORD));
	emit_call(walk->out, BPF_FUNC_probe_read_user);
}

/* r0 = the value of the key in that slot, unless it jumps to `missing`. */
static void look_up(const struct walk *walk, int map, uint32_t key, uint32_t missing)
{
	emit_map(walk->out, R1, map);
	emit_address(walk->out, R2, key);
	emit_call(walk->out, BPF_FUNC_map_lookup_elem);
	emit_branch(walk->out, BPF_JEQ, R0, constant(0), missing);
}

/* r0 = a field of what r8 points at, sign-extended. */
static void load_field(const struct walk *walk, size_t offset, size_t size)
{
	const uint8_t width = size == sizeof(uint8_t)    ? BPF_B
			      : size == sizeof(uint16_t) ? BPF_H
							 : BPF_W;

	emit_raw(walk->out, BPF_LDX | BPF_MEM | width, R0, R8, (int)offset, 0);
	emit_math(walk->out, BPF_LSH, R0, constant(WORD_BITS - 8 * size));
	emit_math(walk->out, BPF_ARSH, R0, constant(WORD_BITS - 8 * size));
}

#define LOAD_FIELD(walk, type, field) \
	load_field(walk, offsetof(struct type, field), sizeof(((struct type *)0)->field))

/* A timer may interrupt the kernel, whose registers are then the context's. */
void emit_walk_start(struct emitter *emitter, const struct instruction *step)
{
	static const uint8_t registers[] = { [WALK_ADDRESS] = REGISTER_PROGRAM_COUNTER,
					     [WALK_STACK_POINTER] = REGISTER_STACK_POINTER,
					     [WALK_FRAME_POINTER] = REGISTER_FRAME_POINTER,
					     [WALK_LINK] = IS_X86 ? 0 : REGISTER_ARM64_LINK };
	const struct walk walk = { emitter->out, .state = step->a.number };
	const struct probe_site *site = emitter->sites[0];
	const bool has_own_registers = probe_type_has(site->type, PROBE_IN_FILE);

	if (!has_own_registers) {
		emit_call(walk.out, BPF_FUNC_get_current_task_btf);
		emit_between(walk.out, BPF_MOV, R1, R0);
		emit_call(walk.out, BPF_FUNC_task_pt_regs);
	}
	for (unsigned int i = 0; i < ARRAY_SIZE(registers); i++) {
		emit_load(walk.out, R1, has_own_registers ? CONTEXT : R0, registers[i] * WORD);
		emit_store(walk.out, slot_of(&walk, i), R1);
	}
	set(&walk, WALK_IS_AT_ENTRY, constant(site->is_at_entry));
	if (!site->has_no_frame)
		return;
	set(&walk, WALK_IS_RETURN, constant(1));
	if (IS_X86)
		read_word(&walk, WALK_ADDRESS, value_of(&walk, WALK_STACK_POINTER), constant(0));
	else
		set(&walk, WALK_ADDRESS, value_of(&walk, WALK_LINK));
	emit_term(walk.out, R0, value_of(&walk, WALK_STACK_POINTER));
	emit_math(walk.out, BPF_ADD, R0, constant(FIRST_STACK_ARGUMENT));
	emit_store(walk.out, slot_of(&walk, WALK_STACK_POINTER), R0);
}

/* r0 = the mapping of index r1, in the process's array at r8. */
static void point_at_mapping(const struct walk *walk)
{
	emit_math(walk->out, BPF_AND, R1, constant(UNWIND_MAX_MAPPINGS - 1));
	emit_between(walk->out, BPF_MOV, R2, R1);
	emit_math(walk->out, BPF_LSH, R2, constant(__builtin_ctz(sizeof(struct unwind_mapping))));
	emit_between(walk->out, BPF_MOV, R0, R8);
	emit_between(walk->out, BPF_ADD, R0, R2);
}

/*
 * Both searches try each bit of the index in turn. They keep it in the frame, where the verifier
 * does not track it, or that would follow every path. This one leaves r8 at the mapping of
 * WALK_SOUGHT.
 */
static void find_mapping(const struct walk *walk, uint32_t missing)
{
	look_up(walk, walk->tables->processes, SLOT_PID, missing);
	emit_between(walk->out, BPF_MOV, R8, R0);
	set(walk, WALK_LOW, constant(0));
	for (uint32_t bit = UNWIND_MAX_MAPPINGS / 2; bit; bit /= 2) {
		const uint32_t too_high = emit_new_label(walk->out);

		emit_term(walk->out, R1, value_of(walk, WALK_LOW));
		emit_math(walk->out, BPF_ADD, R1, constant(bit));
		point_at_mapping(walk);
		emit_load(walk->out, R0, R0, offsetof(struct unwind_mapping, start));
		emit_branch(walk->out, BPF_JGT, R0, value_of(walk, WALK_SOUGHT), too_high);
		emit_store(walk->out, slot_of(walk, WALK_LOW), R1);
		emit_label(walk->out, too_high);
	}
	emit_term(walk->out, R1, value_of(walk, WALK_LOW));
	point_at_mapping(walk);
	emit_between(walk->out, BPF_MOV, R8, R0);
	emit_load(walk->out, R0, R8, offsetof(struct unwind_mapping, start));
	emit_branch(walk->out, BPF_JGT, R0, value_of(walk, WALK_SOUGHT), missing);
	emit_load(walk->out, R0, R8, offsetof(struct unwind_mapping, end));
	emit_branch(walk->out, BPF_JLE, R0, value_of(walk, WALK_SOUGHT), missing);
}

/* Moves r8 from the mapping to the row. */
static void find_row(const struct walk *walk, uint32_t missing)
{
	emit_load(walk->out, R1, R8, offsetof(struct unwind_mapping, bias));
	emit_term(walk->out, R0, value_of(walk, WALK_SOUGHT));
	emit_between(walk->out, BPF_SUB, R0, R1);
	emit_store(walk->out, slot_of(walk, WALK_SOUGHT), R0);
	LOAD_FIELD(walk, unwind_mapping, first_row);
	emit_store(walk->out, slot_of(walk, WALK_LOW), R0);
	LOAD_FIELD(walk, unwind_mapping, end_row);
	emit_store(walk->out, slot_of(walk, WALK_END), R0);
	for (uint32_t bit = UNWIND_MAX_ROWS / 2; bit; bit /= 2) {
		const uint32_t too_high = emit_new_label(walk->out);

		emit_term(walk->out, R0, value_of(walk, WALK_LOW));
		emit_math(walk->out, BPF_ADD, R0, constant(bit));
		emit_branch(walk->out, BPF_JGE, R0, value_of(walk, WALK_END), too_high);
		emit_store(walk->out, slot_of(walk, WALK_PROBE), R0);
		look_up(walk, walk->tables->rows, slot_of(walk, WALK_PROBE), too_high);
		emit_raw(walk->out, BPF_LDX | BPF_MEM | BPF_W, R0, R0,
			 offsetof(struct unwind_row, start), 0);
		emit_branch(walk->out, BPF_JGT, R0, value_of(walk, WALK_SOUGHT), too_high);
		set(walk, WALK_LOW, value_of(walk, WALK_PROBE));
		emit_label(walk->out, too_high);
	}
	look_up(walk, walk->tables->rows, slot_of(walk, WALK_LOW), missing);
	emit_between(walk->out, BPF_MOV, R8, R0);
}

/* Takes the rule from the row at r8. */
static void take_row(const struct walk *walk, uint32_t missing, uint32_t outermost)
{
	const uint32_t has_base = emit_new_label(walk->out);

	LOAD_FIELD(walk, unwind_row, base);
	emit_branch(walk->out, BPF_JEQ, R0, constant(UNWIND_UNKNOWN), missing);
	emit_branch(walk->out, BPF_JEQ, R0, constant(UNWIND_OUTERMOST), outermost);
	emit_term(walk->out, R1, value_of(walk, WALK_STACK_POINTER));
	emit_branch(walk->out, BPF_JEQ, R0, constant(UNWIND_FROM_STACK_POINTER), has_base);
	emit_term(walk->out, R1, value_of(walk, WALK_FRAME_POINTER));
	emit_label(walk->out, has_base);
	LOAD_FIELD(walk, unwind_row, frame_offset);
	emit_between(walk->out, BPF_ADD, R0, R1);
	emit_store(walk->out, slot_of(walk, WALK_FRAME), R0);
	LOAD_FIELD(walk, unwind_row, return_offset);
	emit_store(walk->out, slot_of(walk, WALK_RETURN_OFFSET), R0);
	LOAD_FIELD(walk, unwind_row, saved_offset);
	emit_store(walk->out, slot_of(walk, WALK_SAVED_OFFSET), R0);
	LOAD_FIELD(walk, unwind_row, is_signal);
	emit_store(walk->out, slot_of(walk, WALK_IS_SIGNAL), R0);
}

/* Takes a rule that is known beforehand, and jumps to `apply`. */
static void take_rule(const struct walk *walk, enum walk_word base, struct unwind_row rule,
		      uint32_t apply)
{
	emit_term(walk->out, R0, value_of(walk, base));
	emit_math(walk->out, BPF_ADD, R0, constant(rule.frame_offset));
	emit_store(walk->out, slot_of(walk, WALK_FRAME), R0);
	set(walk, WALK_RETURN_OFFSET, constant(rule.return_offset));
	set(walk, WALK_SAVED_OFFSET, constant(rule.saved_offset));
	set(walk, WALK_IS_SIGNAL, constant(rule.is_signal));
	emit_jump(walk->out, apply);
}

static void take_arm64_signal_rule(const struct walk *walk, uint32_t apply)
{
	const uint32_t is_other_code = emit_new_label(walk->out);

	read_word(walk, WALK_PROBE, value_of(walk, WALK_ADDRESS), constant(0));
	branch(walk, BPF_JNE, WALK_PROBE, constant(ARM64_CALL_SIGRETURN), is_other_code);
	take_rule(walk, WALK_STACK_POINTER,
		  (struct unwind_row){
			  .frame_offset = ARM64_SIGNAL_FRAME_OFFSET(REGISTER_ARM64_SP),
			  .return_offset = (REGISTER_ARM64_PC - REGISTER_ARM64_SP) * WORD,
			  .saved_offset = (REGISTER_ARM64_FP - REGISTER_ARM64_PC) * WORD,
			  .is_signal = true },
		  apply);
	emit_label(walk->out, is_other_code);
}

static void choose_rule(const struct walk *walk, uint32_t outermost)
{
	const uint32_t has_frame = emit_new_label(walk->out), missing = emit_new_label(walk->out);
	const uint32_t has_frame_pointer = emit_new_label(walk->out),
		       apply = emit_new_label(walk->out);

	branch(walk, BPF_JEQ, WALK_IS_AT_ENTRY, constant(0), has_frame);
	set(walk, WALK_IS_AT_ENTRY, constant(0));
	take_rule(walk, WALK_STACK_POINTER,
		  (struct unwind_row){ .frame_offset = FIRST_STACK_ARGUMENT,
				       .return_offset = -FIRST_STACK_ARGUMENT },
		  apply);
	emit_label(walk->out, has_frame);
	if (!IS_X86)
		take_arm64_signal_rule(walk, apply);
	if (walk->tables->processes) {
		const uint32_t unknown = emit_new_label(walk->out);

		emit_term(walk->out, R0, value_of(walk, WALK_ADDRESS));
		emit_math(walk->out, BPF_SUB, R0, value_of(walk, WALK_IS_RETURN));
		emit_store(walk->out, slot_of(walk, WALK_SOUGHT), R0);
		find_mapping(walk, unknown);
		LOAD_FIELD(walk, unwind_mapping, end_row);
		emit_branch(walk->out, BPF_JEQ, R0, constant(0), missing);
		find_row(walk, unknown);
		take_row(walk, unknown, outermost);
		emit_jump(walk->out, apply);
		emit_label(walk->out, unknown);
		emit_count(walk->out, GLOBAL(faults[FAULT_UNWIND]));
	}
	emit_label(walk->out, missing);
	if (IS_X86) {
		read_word(walk, WALK_PROBE, value_of(walk, WALK_ADDRESS), constant(0));
		emit_term(walk->out, R0, value_of(walk, WALK_PROBE));
		emit_math(walk->out, BPF_AND, R0, constant(X86_POP_WORD_AND_RETURN_MASK));
		emit_branch(walk->out, BPF_JNE, R0, constant(X86_POP_WORD_AND_RETURN),
			    has_frame_pointer);
		take_rule(walk, WALK_STACK_POINTER,
			  (struct unwind_row){ .frame_offset = 2 * WORD, .return_offset = -WORD },
			  apply);
	}
	emit_label(walk->out, has_frame_pointer);
	take_rule(walk, WALK_FRAME_POINTER,
		  (struct unwind_row){
			  .frame_offset = 2 * WORD, .return_offset = -WORD, .saved_offset = -WORD },
		  apply);
	emit_label(walk->out, apply);
}

static void apply_rule(const struct walk *walk, uint32_t done)
{
	const uint32_t has_registers = emit_new_label(walk->out);

	set(walk, WALK_ADDRESS, value_of(walk, WALK_LINK));
	set(walk, WALK_LINK, constant(0));
	branch(walk, BPF_JEQ, WALK_RETURN_OFFSET, constant(0), has_registers);
	emit_math(walk->out, BPF_ADD, R0, value_of(walk, WALK_FRAME));
	emit_store(walk->out, slot_of(walk, WALK_PROBE), R0);
	read_word(walk, WALK_ADDRESS, value_of(walk, WALK_PROBE), constant(0));
	branch(walk, BPF_JEQ, WALK_SAVED_OFFSET, constant(0), has_registers);
	read_word(walk, WALK_FRAME_POINTER, value_of(walk, WALK_PROBE),
		  value_of(walk, WALK_SAVED_OFFSET));
	emit_label(walk->out, has_registers);
	set(walk, WALK_STACK_POINTER, value_of(walk, WALK_FRAME));
	set(walk, WALK_IS_RETURN, constant(1));
	branch(walk, BPF_JEQ, WALK_IS_SIGNAL, constant(0), done);
	set(walk, WALK_IS_RETURN, constant(0));
	read_word(walk, WALK_STACK_POINTER, value_of(walk, WALK_FRAME), constant(0));
	if (!IS_X86)
		read_word(walk, WALK_LINK, value_of(walk, WALK_FRAME),
			  constant((REGISTER_ARM64_LINK - REGISTER_ARM64_SP) * WORD));
	emit_jump(walk->out, done);
}

void emit_walk_step(struct emitter *emitter, const struct instruction *step)
{
	const struct walk walk = { emitter->out, &emitter->kernel->unwind_tables, step->a.number };
	const uint32_t ends = emit_new_label(walk.out), done = emit_new_label(walk.out);

	branch(&walk, BPF_JEQ, WALK_ADDRESS, constant(0), ends);
	emit_math(walk.out, BPF_AND, R0, constant(CODE_ADDRESS_BITS));
	emit_store(walk.out, slot_of(&walk, WALK_ADDRESS), R0);
	emit_term(walk.out, R1, value_of(&walk, WALK_DEPTH));
	emit_branch(walk.out, BPF_JGE, R1, constant(step->size / WORD), ends);
	emit_between(walk.out, BPF_MOV, R2, R1);
	emit_math(walk.out, BPF_ADD, R2, constant(1));
	emit_store(walk.out, slot_of(&walk, WALK_DEPTH), R2);
	emit_math(walk.out, BPF_LSH, R1, constant(__builtin_ctz(WORD)));
	emit_address(walk.out, R2, step->to);
	emit_between(walk.out, BPF_ADD, R2, R1);
	emit_raw(walk.out, BPF_STX | BPF_MEM | BPF_DW, R2, R0, 0, 0);
	choose_rule(&walk, ends);
	apply_rule(&walk, done);
	emit_label(walk.out, ends);
	set(&walk, WALK_ADDRESS, constant(0));
	emit_label(walk.out, done);
}
