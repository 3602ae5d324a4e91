#include "query/bpf/entry.h"

#include "kernel/attach.h"

/* r0 = that element of the frames' map, or 0. */
static void look_up_frame(struct emitter *emitter, int32_t index)
{
	emit_raw(emitter->out, BPF_ST | BPF_MEM | BPF_W, STACK, 0, -WORD, index);
	emit_between(emitter->out, BPF_MOV, R2, STACK);
	emit_math(emitter->out, BPF_ADD, R2, constant(-WORD));
	emit_map(emitter->out, R1, emitter->frame_map);
	emit_call(emitter->out, BPF_FUNC_map_lookup_elem);
}

static bool has_cpu_frame(const struct emitter *emitter)
{
	return emitter->frame_map && emitter->frame_map == emitter->kernel->cpu_frames;
}

static void take_cpu_frame(struct emitter *emitter, uint32_t found)
{
	const uint32_t missing = emit_new_label(emitter->out);

	for (int32_t i = 0; i < CPU_FRAME_COUNT; i++) {
		look_up_frame(emitter, i);
		emit_branch(emitter->out, BPF_JEQ, R0, constant(0), missing);
		emit_term(emitter->out, R1, constant(1));
		emit_atomic(emitter->out, BPF_XCHG, R0, SLOT_IS_TAKEN, R1);
		emit_branch(emitter->out, BPF_JEQ, R1, constant(0), found);
	}
	emit_label(emitter->out, missing);
}

static void find_frame(struct emitter *emitter)
{
	const uint32_t found = emit_new_label(emitter->out),
		       size = emitter->sites[0]->routine->frame_size;

	if (!emitter->frame_map) {
		emit_between(emitter->out, BPF_MOV, FRAME, STACK);
		emit_math(emitter->out, BPF_ADD, FRAME, constant(-(uint64_t)size));
		emit_zero(emitter->out, 0, size);
		return;
	}
	if (has_cpu_frame(emitter)) {
		take_cpu_frame(emitter, found);
	} else {
		if (probe_type_has(emitter->sites[0]->type, PROBE_IN_FILE))
			emit_thread_storage(emitter->out, emitter->frame_map);
		else
			look_up_frame(emitter, 0);
		emit_branch(emitter->out, BPF_JNE, R0, constant(0), found);
	}
	emit_count(emitter->out, GLOBAL(faults[FAULT_NO_FRAME]));
	emit_return(emitter->out, 0);
	emit_label(emitter->out, found);
	emit_between(emitter->out, BPF_MOV, FRAME, R0);
}

static bool has_opcode(const struct routine *routine, enum opcode opcode)
{
	vector_for_each(step, &routine->instructions) {
		if (step->opcode == opcode)
			return true;
	}
	return false;
}

static void look_up_process(struct emitter *emitter, int map)
{
	emit_map(emitter->out, R1, map);
	emit_address(emitter->out, R2, SLOT_PID);
	emit_call(emitter->out, BPF_FUNC_map_lookup_elem);
}

static void check_process(struct emitter *emitter, uint32_t done)
{
	const struct routine *routine = emitter->sites[0]->routine;
	const bool uses_tid = has_opcode(routine, OP_TID);

	if (uses_tid || has_opcode(routine, OP_PID) || emitter->kernel->processes)
		emit_pids(emitter->out, &emitter->kernel->pids, uses_tid);
	if (!emitter->kernel->processes)
		return;
	look_up_process(emitter, emitter->kernel->processes);
	if (probe_type_has(emitter->sites[0]->type, PROBE_IN_KERNEL)) {
		const uint32_t is_traced = emit_new_label(emitter->out);

		emit_branch(emitter->out, BPF_JNE, R0, constant(0), is_traced);
		look_up_process(emitter, emitter->kernel->exiting);
		emit_label(emitter->out, is_traced);
	}
	emit_branch(emitter->out, BPF_JEQ, R0, constant(0), done);
}

/* Leaves the site's cookie in r8. While a link is being replaced both fire, and one is skipped. */
static void check_cookie(struct emitter *emitter, uint32_t done)
{
	const uint32_t is_new = emit_new_label(emitter->out);

	emit_between(emitter->out, BPF_MOV, R1, CONTEXT);
	emit_call(emitter->out, BPF_FUNC_get_attach_cookie);
	emit_branch(emitter->out, BPF_JGE, R0, in_slot(SLOT_COOKIE), is_new);
	emit_between(emitter->out, BPF_MOV, R1, R0);
	emit_math(emitter->out, BPF_XOR, R1, in_slot(SLOT_COOKIE));
	emit_math(emitter->out, BPF_LSH, R1, constant(32));
	emit_branch(emitter->out, BPF_JEQ, R1, constant(0), done);
	emit_label(emitter->out, is_new);
	emit_store(emitter->out, SLOT_COOKIE, R0);
	emit_raw(emitter->out, BPF_ALU | BPF_MOV | BPF_X, R8, R0, 0, 0);
}

static void set_name(struct emitter *emitter, uint32_t slot, const char *name)
{
	const size_t length = slot ? strlen(name) : 0;

	for (size_t at = 0; at < length; at += WORD) {
		uint64_t word = 0;

		memcpy(&word, name + at, length - at < WORD ? length - at : WORD);
		emit_set(emitter->out, slot + at, constant(word));
	}
}

static void emit_stub(struct emitter *emitter, const struct probe_site *site)
{
	const uint32_t *inputs = site->routine->inputs;

	if (site->type->emit_inputs)
		site->type->emit_inputs(emitter, site);
	set_name(emitter, inputs[INPUT_PROBE], site->name);
	set_name(emitter, inputs[INPUT_SPAN_NAME], site->span_name);
	set_name(emitter, inputs[INPUT_FUNCTION], site->function);
}

/* Each site has a stub that fetches its inputs. A binary search on the cookie picks it. */
static void emit_stubs(struct emitter *emitter, size_t first, size_t count, uint32_t body)
{
	uint32_t upper;

	if (count == 1) {
		emit_stub(emitter, emitter->sites[first]);
		emit_jump(emitter->out, body);
		return;
	}
	upper = emit_new_label(emitter->out);
	emit_branch(emitter->out, BPF_JGE, R8, constant(emitter->first_cookie + first + count / 2),
		    upper);
	emit_stubs(emitter, first, count / 2, body);
	emit_label(emitter->out, upper);
	emit_stubs(emitter, first + count / 2, count - count / 2, body);
}

void emit_entry(struct emitter *emitter, uint32_t done)
{
	const struct probe_type *type = emitter->sites[0]->type;
	const uint32_t *inputs = emitter->sites[0]->routine->inputs,
		       body = emit_new_label(emitter->out);

	emit_between(emitter->out, BPF_MOV, CONTEXT, R1);
	find_frame(emitter);
	if (!probe_type_has(type, PROBE_IN_PROCESS))
		return;
	emit_global(emitter->out, R0, GLOBAL(is_stopped));
	emit_load(emitter->out, R0, R0, 0);
	emit_branch(emitter->out, BPF_JNE, R0, constant(0), done);
	check_process(emitter, done);
	if (probe_type_has(type, PROBE_IN_FILE)) {
		check_cookie(emitter, done);
		emit_branch(emitter->out, BPF_JEQ, R8, constant(COOKIE_NONE), done);
	} else if (emitter->site_count > 1) {
		emit_between(emitter->out, BPF_MOV, R1, CONTEXT);
		emit_call(emitter->out, BPF_FUNC_get_attach_cookie);
		emit_between(emitter->out, BPF_MOV, R8, R0);
	}
	for (unsigned int i = 0; i < INPUT_COUNT; i++)
		emit_zero(emitter->out, inputs[i], inputs[i] && input_is_name(i) ? NAME_SIZE : 0);
	emit_stubs(emitter, 0, emitter->site_count, body);
	emit_label(emitter->out, body);
}

void emit_exit(struct emitter *emitter)
{
	if (has_cpu_frame(emitter))
		emit_set(emitter->out, SLOT_IS_TAKEN, constant(0));
	emit_return(emitter->out, 0);
}
