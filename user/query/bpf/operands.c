#include "query/bpf/operands.h"

#include "elf/file.h"
#include "kernel/attach.h"
#include "os/clock.h"
#include "query/bpf/memory.h"

#define GO_ARM64_ARGUMENT_REGISTERS 16

static void extend(struct emitter *emitter, int value, unsigned int size, bool is_signed)
{
	if (!size || size >= WORD)
		return;
	emit_math(emitter->out, BPF_LSH, value, constant(WORD_BITS - 8 * size));
	emit_math(emitter->out, is_signed ? BPF_ARSH : BPF_RSH, value,
		  constant(WORD_BITS - 8 * size));
}

static void load_register(struct emitter *emitter, int to, uint8_t number)
{
	if (number == REGISTER_NONE) {
		emit_term(emitter->out, to, constant(0));
		return;
	}
	emit_load(emitter->out, to, CONTEXT, number * WORD);
}

/* r0 = the `size` bytes at r0. */
static void follow(struct emitter *emitter, uint32_t slot, uint32_t size)
{
	const bool is_in_kernel = probe_type_has(emitter->sites[0]->type, PROBE_IN_KERNEL);

	emit_store(emitter->out, slot, R0);
	emit_read(emitter, &(struct instruction){ OP_READ, slot, in_slot(slot), constant(size),
						  constant(is_in_kernel), size });
	emit_load(emitter->out, R0, FRAME, slot);
}

/* r0 = the operand's value. This may overwrite `slot`. */
static void fetch(struct emitter *emitter, const struct operand *operand, uint32_t slot)
{
	if (!operand || operand->form == OPERAND_UNREADABLE ||
	    (operand->is_thread_local && emitter->kernel->thread_pointer <= 0)) {
		emit_read_failure(emitter, FAULT_OPERAND);
		emit_term(emitter->out, R0, constant(0));
		return;
	}
	load_register(emitter, R0, operand->base);
	if (operand->base_shift)
		emit_math(emitter->out, BPF_RSH, R0, constant(operand->base_shift));
	if (operand->index != REGISTER_NONE) {
		load_register(emitter, R1, operand->index);
		extend(emitter, R1, operand->index_width == INDEX_64 ? WORD : 4,
		       operand->index_width == INDEX_SIGNED_32);
		emit_math(emitter->out, BPF_LSH, R1, constant(operand->index_shift));
		emit_between(emitter->out, BPF_ADD, R0, R1);
	}
	if (operand->displacement)
		emit_math(emitter->out, BPF_ADD, R0, constant(operand->displacement));
	if (operand->is_thread_local) {
		emit_store(emitter->out, slot, R0);
		emit_call(emitter->out, BPF_FUNC_get_current_task);
		emit_read_kernel(emitter->out, R0, emitter->kernel->thread_pointer, WORD);
		emit_math(emitter->out, BPF_ADD, R0, in_slot(slot));
	}
	if (operand->form == OPERAND_MEMORY)
		follow(emitter, slot, operand->size);
	extend(emitter, R0, operand->size, operand->is_signed);
}

/* An integer argument at a function's first instruction, or its result. */
static struct operand function_operand(enum calling_convention convention, unsigned int input)
{
	static const uint8_t go_on_x86[] = { REGISTER_X86_AX, REGISTER_X86_BX,  REGISTER_X86_CX,
					     REGISTER_X86_DI, REGISTER_X86_SI,  REGISTER_X86_R8,
					     REGISTER_X86_R9, REGISTER_X86_R10, REGISTER_X86_R11 };
	static const unsigned int register_counts[] = {
		[CONVENTION_C] = ARGUMENT_REGISTER_COUNT,
		[CONVENTION_GO] = IS_X86 ? ARRAY_SIZE(go_on_x86) : GO_ARM64_ARGUMENT_REGISTERS,
		[CONVENTION_GO_STACK] = 0,
	};
	/* Go leaves a word at the top of the stack on arm64 too. */
	const int64_t first_on_stack = convention == CONVENTION_C && !IS_X86 ? 0 : WORD;

	if (input == INPUT_RETVAL)
		return operand_in_register(REGISTER_RESULT);
	if (input >= register_counts[convention])
		return operand_from(OPERAND_MEMORY, REGISTER_STACK_POINTER,
				    first_on_stack +
					    (int64_t)WORD * (input - register_counts[convention]));
	return operand_in_register(convention == CONVENTION_GO && IS_X86
					   ? go_on_x86[input]
					   : argument_register(input));
}

void emit_operand(struct emitter *emitter, struct operand operand, uint32_t slot)
{
	fetch(emitter, &operand, slot);
	emit_store(emitter->out, slot, R0);
}

void emit_function_inputs(struct emitter *emitter, const struct probe_site *site)
{
	const uint32_t *inputs = site->routine->inputs;

	for (unsigned int i = 0; i < INPUT_COUNT; i++) {
		if (inputs[i] && !input_is_name(i))
			emit_operand(emitter, function_operand(site->convention, i), inputs[i]);
	}
}

void emit_return_address(struct emitter *emitter, uint32_t slot)
{
	emit_operand(emitter,
		     IS_X86 ? operand_from(OPERAND_MEMORY, REGISTER_STACK_POINTER, 0)
			    : operand_in_register(REGISTER_ARM64_LINK),
		     slot);
}

static void fetch_from_site(struct emitter *emitter, const struct site *site, unsigned int input,
			    uint32_t slot)
{
	const struct argument *argument =
		input >= INPUT_DECLARED ? &site->arguments[input - INPUT_DECLARED] : NULL;
	const unsigned int index = argument ? argument->operand : input;

	fetch(emitter, index < site->operand_count ? &site->operands[index] : NULL, slot);
	if (argument && argument->follows) {
		emit_math(emitter->out, BPF_ADD, R0, constant(argument->follow_offset));
		follow(emitter, slot, argument_follow_size(argument));
	}
	if (argument && kind_is_integer(argument->kind))
		extend(emitter, R0, kind_size(argument->kind),
		       kind_class(argument->kind) == CLASS_SIGNED);
}

/* A bit for the id of each clock whose times can be converted to nsecs. */
static uint64_t known_clocks(void)
{
	uint64_t bits = 0;
	int64_t unused;

	for (int32_t clock = 0; clock < CLOCK_COUNT; clock++)
		bits |= (uint64_t)clock_find_offset(clock, 0, &(struct clock_offsets){ 0 },
						    &(struct clock_shifts){ 0 }, &unused)
			<< clock;
	return bits;
}

/* Takes the site's explicit time. With none, or on an unknown clock, it takes the hit's time. */
static void fetch_time(struct emitter *emitter, const struct site *site, const uint32_t *inputs)
{
	const unsigned int time = INPUT_DECLARED + site->parsed.argument_count;
	const uint32_t has_none = emit_new_label(emitter->out), done = emit_new_label(emitter->out);

	if (site->is_timed) {
		fetch_from_site(emitter, site, time + 1, inputs[INPUT_CLOCK]);
		emit_branch(emitter->out, BPF_JGE, R0, constant(CLOCK_COUNT), has_none);
		emit_term(emitter->out, R1, constant(known_clocks()));
		emit_between(emitter->out, BPF_RSH, R1, R0);
		emit_math(emitter->out, BPF_AND, R1, constant(1));
		emit_branch(emitter->out, BPF_JEQ, R1, constant(0), has_none);
		emit_math(emitter->out, BPF_ADD, R0, constant(1));
		emit_store(emitter->out, inputs[INPUT_CLOCK], R0);
		fetch_from_site(emitter, site, time, inputs[INPUT_TIME]);
		emit_jump(emitter->out, done);
	}
	emit_label(emitter->out, has_none);
	emit_set(emitter->out, inputs[INPUT_CLOCK], constant(0));
	emit_call(emitter->out, BPF_FUNC_ktime_get_ns);
	emit_label(emitter->out, done);
	emit_store(emitter->out, inputs[INPUT_TIME], R0);
}

void emit_tracepoint_inputs(struct emitter *emitter, const struct probe_site *site)
{
	const uint32_t *inputs = site->routine->inputs;

	if (inputs[INPUT_SITE])
		emit_set(emitter->out, inputs[INPUT_SITE],
			 constant(site_first_with_template(site->site)->index + 1));
	for (unsigned int i = INPUT_RAW; i < INPUT_DECLARED + MAX_INPUT_ARGUMENTS; i++) {
		if (!inputs[i])
			continue;
		emitter->unreadable_slot = i >= INPUT_DECLARED ? inputs[INPUT_SITE] : 0;
		emitter->argument_bit = input_unreadable_bit(i);
		fetch_from_site(emitter, site->site, i, inputs[i]);
		emit_store(emitter->out, inputs[i], R0);
	}
	emitter->unreadable_slot = 0;
	if (site->duties.names.count) {
		emit_set(emitter->out, inputs[INPUT_SPAN], constant(site->duties.names.items[0]));
		fetch_time(emitter, site->site, inputs);
	}
	if (site->duties.is_keyed) {
		fetch_from_site(emitter, site->site,
				INPUT_DECLARED + site->site->parsed.argument_count,
				inputs[INPUT_SPAN_ID]);
		emit_store(emitter->out, inputs[INPUT_SPAN_ID], R0);
	}
}
