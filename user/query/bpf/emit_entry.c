/*
 * The start of a program. Each site has a stub, picked by its cookie, that fetches its arguments.
 */
#include "elf/file.h"
#include "kernel/attach.h"
#include "os/clock.h"
#include "query/bpf/emit.h"

#define MAX_PID_LEVELS 33
#define IS_X86 (HOST_MACHINE == EM_X86_64)

static void find_frame(struct emitter *emitter, enum probe_kind kind, uint32_t done)
{
	const uint32_t found = emit_new_label(emitter);

	if (kind < PROBE_PROFILE) {
		emit_call(emitter, BPF_FUNC_get_current_task_btf);
		emit_between(emitter, BPF_MOV, R2, R0);
		emit_term(emitter, R3, constant(0));
		emit_term(emitter, R4, constant(BPF_LOCAL_STORAGE_GET_F_CREATE));
	} else {
		emit_raw(emitter, BPF_ST | BPF_MEM | BPF_DW, STACK, 0, -WORD, 0);
		emit_between(emitter, BPF_MOV, R2, STACK);
		emit_math(emitter, BPF_ADD, R2, constant(-WORD));
	}
	emit_map(emitter, R1, emitter->frame_map);
	emit_call(emitter,
		  kind < PROBE_PROFILE ? BPF_FUNC_task_storage_get : BPF_FUNC_map_lookup_elem);
	emit_branch(emitter, BPF_JNE, R0, constant(0), found);
	emit_count(emitter, GLOBAL(faults[FAULT_NO_FRAME]));
	emit_jump(emitter, done);
	emit_label(emitter, found);
	emit_between(emitter, BPF_MOV, FRAME, R0);
}

/* r0 = the `size` bytes at `base` + `offset` in the kernel. */
static void read_kernel(struct emitter *emitter, int base, uint32_t offset, uint32_t size)
{
	emit_between(emitter, BPF_MOV, R3, base);
	emit_math(emitter, BPF_ADD, R3, constant(offset));
	emit_set(emitter, SLOT_SPARE, constant(0));
	emit_address(emitter, R1, SLOT_SPARE);
	emit_term(emitter, R2, constant(size));
	emit_call(emitter, BPF_FUNC_probe_read_kernel);
	emit_load(emitter, R0, FRAME, SLOT_SPARE);
}

/* The kernel's own helper fails for a task in a namespace below the tracer's. */
static void find_number(struct emitter *emitter, uint32_t slot)
{
	const struct pid_layout *layout = &emitter->kernel->pids;
	const uint32_t again = emit_new_label(emitter), found = emit_new_label(emitter);
	const uint32_t done = emit_new_label(emitter);

	emit_set(emitter, slot, constant(0));
	emit_call(emitter, BPF_FUNC_get_current_task);
	if (slot == SLOT_PID)
		read_kernel(emitter, R0, layout->group_leader, WORD);
	read_kernel(emitter, R0, layout->thread_pid, WORD);
	emit_between(emitter, BPF_MOV, R8, R0);
	read_kernel(emitter, R8, layout->level, 4);
	emit_between(emitter, BPF_MOV, R9, R0);
	emit_branch(emitter, BPF_JGE, R9, constant(MAX_PID_LEVELS), done);
	emit_label(emitter, again);
	read_kernel(emitter, R8, layout->numbers + layout->ns, WORD);
	read_kernel(emitter, R0, layout->inode, 4);
	emit_branch(emitter, BPF_JEQ, R0, constant(layout->namespace_inode), found);
	emit_math(emitter, BPF_ADD, R8, constant(layout->upid_size));
	emit_math(emitter, BPF_ADD, R9, constant(UINT64_MAX));
	emit_branch(emitter, BPF_JSGE, R9, constant(0), again);
	emit_jump(emitter, done);
	emit_label(emitter, found);
	read_kernel(emitter, R8, layout->numbers + layout->nr, 4);
	emit_store(emitter, slot, R0);
	emit_label(emitter, done);
}

static bool uses_tid(const struct routine *routine)
{
	vector_for_each(step, &routine->instructions) {
		if (step->opcode == OP_BUILTIN && step->size == BUILTIN_TID)
			return true;
	}
	return false;
}

static void check_process(struct emitter *emitter, uint32_t done)
{
	if (emitter->kernel->pids.namespace_inode) {
		find_number(emitter, SLOT_PID);
		if (uses_tid(emitter->sites[0]->routine))
			find_number(emitter, SLOT_TID);
	} else {
		emit_call(emitter, BPF_FUNC_get_current_pid_tgid);
		emit_raw(emitter, BPF_ALU | BPF_MOV | BPF_X, R1, R0, 0, 0);
		emit_store(emitter, SLOT_TID, R1);
		emit_math(emitter, BPF_RSH, R0, constant(32));
		emit_store(emitter, SLOT_PID, R0);
	}
	if (!emitter->kernel->processes)
		return;
	emit_map(emitter, R1, emitter->kernel->processes);
	emit_address(emitter, R2, SLOT_PID);
	emit_call(emitter, BPF_FUNC_map_lookup_elem);
	emit_branch(emitter, BPF_JEQ, R0, constant(0), done);
}

/* Leaves the site's cookie in r8. A hit that a newer link has taken is passed over (attach.h). */
static void check_cookie(struct emitter *emitter, uint32_t done)
{
	const uint32_t is_new = emit_new_label(emitter);

	emit_between(emitter, BPF_MOV, R1, CONTEXT);
	emit_call(emitter, BPF_FUNC_get_attach_cookie);
	emit_branch(emitter, BPF_JGE, R0, in_slot(SLOT_COOKIE), is_new);
	emit_between(emitter, BPF_MOV, R1, R0);
	emit_math(emitter, BPF_XOR, R1, in_slot(SLOT_COOKIE));
	emit_math(emitter, BPF_LSH, R1, constant(32));
	emit_branch(emitter, BPF_JEQ, R1, constant(0), done);
	emit_label(emitter, is_new);
	emit_store(emitter, SLOT_COOKIE, R0);
	emit_raw(emitter, BPF_ALU | BPF_MOV | BPF_X, R8, R0, 0, 0);
}

static void extend(struct emitter *emitter, int value, unsigned int size, bool is_signed)
{
	if (!size || size >= WORD)
		return;
	emit_math(emitter, BPF_LSH, value, constant(64 - 8 * size));
	emit_math(emitter, is_signed ? BPF_ARSH : BPF_RSH, value, constant(64 - 8 * size));
}

static void load_register(struct emitter *emitter, int to, uint8_t number, unsigned int skew)
{
	if (number == REGISTER_NONE) {
		emit_term(emitter, to, constant(0));
		return;
	}
	emit_load(emitter, to, CONTEXT, number * WORD);
	if (skew && number == (IS_X86 ? REGISTER_X86_IP : REGISTER_ARM64_PC))
		emit_math(emitter, BPF_SUB, to, constant(skew));
}

/* r0 = the `size` bytes at r0. */
static void follow(struct emitter *emitter, uint32_t slot, uint32_t size)
{
	emit_store(emitter, slot, R0);
	emit_read(emitter, &(struct instruction){ OP_READ, slot, in_slot(slot), constant(size),
						  .size = size });
	emit_load(emitter, R0, FRAME, slot);
}

/* Into r0. `slot` is free for use. */
static void fetch(struct emitter *emitter, const struct operand *operand, unsigned int skew,
		  uint32_t slot)
{
	if (!operand || operand->form == OPERAND_UNREADABLE ||
	    (operand->is_thread_local && emitter->kernel->thread_pointer <= 0)) {
		emit_read_failure(emitter, FAULT_OPERAND);
		emit_term(emitter, R0, constant(0));
		return;
	}
	load_register(emitter, R0, operand->base, skew);
	if (operand->base_shift)
		emit_math(emitter, BPF_RSH, R0, constant(operand->base_shift));
	if (operand->index != REGISTER_NONE) {
		load_register(emitter, R1, operand->index, skew);
		extend(emitter, R1, operand->index_width == INDEX_64 ? WORD : 4,
		       operand->index_width == INDEX_SIGNED_32);
		emit_math(emitter, BPF_LSH, R1, constant(operand->index_shift));
		emit_between(emitter, BPF_ADD, R0, R1);
	}
	if (operand->displacement)
		emit_math(emitter, BPF_ADD, R0, constant(operand->displacement));
	if (operand->is_thread_local) {
		emit_store(emitter, slot, R0);
		emit_call(emitter, BPF_FUNC_get_current_task);
		read_kernel(emitter, R0, emitter->kernel->thread_pointer, WORD);
		emit_math(emitter, BPF_ADD, R0, in_slot(slot));
	}
	if (operand->form == OPERAND_MEMORY)
		follow(emitter, slot, operand->size);
	extend(emitter, R0, operand->size, operand->is_signed);
}

/* An integer argument at a function's first instruction, or its result, by the C convention. */
static struct operand function_operand(unsigned int input)
{
	static const uint8_t x86_registers[] = { 14, 13, 12, 11, 9, 8 };
	const unsigned int in_registers = IS_X86 ? ARRAY_SIZE(x86_registers) : 8;
	struct operand operand = { OPERAND_VALUE, .size = WORD, .index = REGISTER_NONE };

	if (input == INPUT_RETVAL) {
		operand.base = IS_X86 ? 10 : 0;
	} else if (input < in_registers) {
		operand.base = IS_X86 ? x86_registers[input] : input;
	} else {
		operand.form = OPERAND_MEMORY;
		operand.base = IS_X86 ? 19 : 31;
		operand.displacement = (int64_t)WORD * (input - in_registers + IS_X86);
	}
	return operand;
}

void emit_return_address(struct emitter *emitter, uint32_t slot)
{
	const struct operand place = { IS_X86 ? OPERAND_MEMORY : OPERAND_VALUE, .size = WORD,
				       .base = IS_X86 ? 19 : 30, .index = REGISTER_NONE };

	fetch(emitter, &place, 0, slot);
	emit_store(emitter, slot, R0);
}

static void fetch_from_site(struct emitter *emitter, const struct site *site, unsigned int input,
			    uint32_t slot)
{
	const struct argument *argument =
		input >= INPUT_DECLARED ? &site->arguments[input - INPUT_DECLARED] : NULL;
	const unsigned int index = argument ? argument->operand : input;

	fetch(emitter, index < site->operand_count ? &site->operands[index] : NULL,
	      site_probe_skew(&emitter->kernel->features, site), slot);
	if (argument && argument->follows) {
		emit_math(emitter, BPF_ADD, R0, constant(argument->follow_offset));
		follow(emitter, slot, argument_follow_size(argument));
	}
	if (argument && kind_is_integer(argument->kind))
		extend(emitter, R0, kind_size(argument->kind),
		       kind_class(argument->kind) == CLASS_SIGNED);
}

static void set_name(struct emitter *emitter, uint32_t slot, const char *name)
{
	const size_t length = slot ? strlen(name) : 0;

	for (size_t at = 0; at < length; at += WORD) {
		uint64_t word = 0;

		memcpy(&word, name + at, length - at < WORD ? length - at : WORD);
		emit_set(emitter, slot + at, constant(word));
	}
}

/* A bit for the id of each. */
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

/* The time of the hit stands in for one on a clock that a trace does not know either. */
static void fetch_time(struct emitter *emitter, const struct site *site, const uint32_t *inputs)
{
	const unsigned int time = INPUT_DECLARED + site->parsed.argument_count;
	const uint32_t has_none = emit_new_label(emitter), done = emit_new_label(emitter);

	if (site->is_timed) {
		fetch_from_site(emitter, site, time + 1, inputs[INPUT_CLOCK]);
		emit_branch(emitter, BPF_JGE, R0, constant(CLOCK_COUNT), has_none);
		emit_term(emitter, R1, constant(known_clocks()));
		emit_between(emitter, BPF_RSH, R1, R0);
		emit_math(emitter, BPF_AND, R1, constant(1));
		emit_branch(emitter, BPF_JEQ, R1, constant(0), has_none);
		emit_math(emitter, BPF_ADD, R0, constant(1));
		emit_store(emitter, inputs[INPUT_CLOCK], R0);
		fetch_from_site(emitter, site, time, inputs[INPUT_TIME]);
		emit_jump(emitter, done);
	}
	emit_label(emitter, has_none);
	emit_set(emitter, inputs[INPUT_CLOCK], constant(0));
	emit_call(emitter, BPF_FUNC_ktime_get_ns);
	emit_label(emitter, done);
	emit_store(emitter, inputs[INPUT_TIME], R0);
}

static void emit_stub(struct emitter *emitter, const struct probe_site *site)
{
	const uint32_t *inputs = site->routine->inputs;

	if (inputs[INPUT_SITE] && site->site)
		emit_set(emitter, inputs[INPUT_SITE], constant(site->site->index + 1));
	for (unsigned int i = 0; i <= INPUT_RETVAL; i++) {
		const struct operand operand = function_operand(i);

		if (!inputs[i])
			continue;
		emitter->unreadable_slot = i >= INPUT_DECLARED ? inputs[INPUT_SITE] : 0;
		emitter->argument_bit = input_unreadable_bit(i);
		if (site->site)
			fetch_from_site(emitter, site->site, i, inputs[i]);
		else
			fetch(emitter, &operand, 0, inputs[i]);
		emit_store(emitter, inputs[i], R0);
	}
	emitter->unreadable_slot = 0;
	if (site->duties.names.count && site->site) {
		emit_set(emitter, inputs[INPUT_SPAN], constant(site->duties.names.items[0]));
		fetch_time(emitter, site->site, inputs);
	}
	set_name(emitter, inputs[INPUT_PROBE], site->name);
	set_name(emitter, inputs[INPUT_SPAN_NAME], site->span_name);
	set_name(emitter, inputs[INPUT_FUNCTION], site->function);
}

static void emit_stubs(struct emitter *emitter, size_t first, size_t count, uint32_t body)
{
	uint32_t upper;

	if (count == 1) {
		emit_stub(emitter, emitter->sites[first]);
		emit_jump(emitter, body);
		return;
	}
	upper = emit_new_label(emitter);
	emit_branch(emitter, BPF_JGE, R8, constant(emitter->first_cookie + first + count / 2),
		    upper);
	emit_stubs(emitter, first, count / 2, body);
	emit_label(emitter, upper);
	emit_stubs(emitter, first + count / 2, count - count / 2, body);
}

void emit_entry(struct emitter *emitter, uint32_t done)
{
	const enum probe_kind kind = emitter->sites[0]->kind;
	const uint32_t *inputs = emitter->sites[0]->routine->inputs, body = emit_new_label(emitter);

	emit_between(emitter, BPF_MOV, CONTEXT, R1);
	find_frame(emitter, kind, done);
	if (!probe_is_in_process(kind))
		return;
	emit_global(emitter, R0, GLOBAL(is_stopped));
	emit_load(emitter, R0, R0, 0);
	emit_branch(emitter, BPF_JNE, R0, constant(0), done);
	check_process(emitter, done);
	if (kind != PROBE_PROFILE) {
		check_cookie(emitter, done);
		emit_branch(emitter, BPF_JEQ, R8, constant(COOKIE_NONE), done);
	}
	for (unsigned int i = INPUT_PROBE; i < INPUT_COUNT; i++)
		emit_zero(emitter, inputs[i], inputs[i] ? NAME_SIZE : 0);
	emit_stubs(emitter, 0, emitter->site_count, body);
	emit_label(emitter, body);
}
