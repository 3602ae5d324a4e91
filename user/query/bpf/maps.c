#include "query/bpf/maps.h"

#define RAISE_ATTEMPTS 16
/* Where a callback finds its caller's registers. */
#define SAVED_REGISTERS (-2 * WORD)

static size_t state_offset(const struct map *map, size_t member)
{
	return GLOBAL(maps) + map->index * sizeof(struct map_state) + member;
}

/* Leaves the current bank in r8. For an update it counts the start, and finish_update needs r9. */
static void choose_bank(struct emitter *emitter, const struct map *map, bool updates)
{
	const int *banks = emitter->kernel->banks[map->index];
	const uint32_t chosen = emit_new_label(emitter->out);

	emit_map(emitter->out, R8, banks[0]);
	if (!map->is_emptied)
		return;
	emit_global(emitter->out, R9, state_offset(map, 0));
	if (updates) {
		emit_term(emitter->out, R0, constant(2));
		emit_atomic(emitter->out, BPF_ADD | BPF_FETCH, R9,
			    offsetof(struct map_state, state), R0);
	} else {
		emit_load(emitter->out, R0, R9, offsetof(struct map_state, state));
	}
	emit_math(emitter->out, BPF_AND, R0, constant(1));
	emit_branch(emitter->out, BPF_JEQ, R0, constant(0), chosen);
	emit_map(emitter->out, R8, banks[1]);
	emit_math(emitter->out, BPF_ADD, R9, constant(WORD));
	emit_label(emitter->out, chosen);
}

static void finish_update(struct emitter *emitter, const struct map *map)
{
	if (!map->is_emptied)
		return;
	emit_term(emitter->out, R0, constant(2));
	emit_atomic(emitter->out, BPF_ADD | BPF_FETCH, R9, offsetof(struct map_state, finished),
		    R0);
}

static void call_on_key(struct emitter *emitter, enum bpf_func_id helper,
			const struct instruction *step)
{
	emit_between(emitter->out, BPF_MOV, R1, R8);
	emit_address(emitter->out, R2, step->a.number);
	emit_call(emitter->out, helper);
}

static void count_refusal(struct emitter *emitter, const struct map *map)
{
	emit_count(emitter->out, state_offset(map, offsetof(struct map_state, refusals)));
}

static void emit_get(struct emitter *emitter, const struct instruction *step, uint32_t done)
{
	call_on_key(emitter, BPF_FUNC_map_lookup_elem, step);
	emit_zero(emitter->out, step->to, step->size);
	emit_set(emitter->out, step->second, constant(0));
	emit_branch(emitter->out, BPF_JEQ, R0, constant(0), done);
	emit_copy(emitter->out, step->to, R0, 0, step->size);
	emit_set(emitter->out, step->second, constant(1));
}

/* An attempt fails only if another thread has raised the value in the meantime. */
static void emit_raise(struct emitter *emitter, const struct instruction *step, uint32_t done)
{
	emit_load(emitter->out, R0, R3, 0);
	emit_term(emitter->out, R4, step->b);
	for (int attempt = 0; attempt < RAISE_ATTEMPTS; attempt++) {
		emit_refer(emitter->out, done);
		emit_raw(emitter->out, BPF_JMP | BPF_JGE | BPF_X, R0, R4, 0, 0);
		emit_atomic(emitter->out, BPF_CMPXCHG, R3, 0, R4);
		emit_load(emitter->out, R0, R3, 0);
	}
	emit_branch(emitter->out, BPF_JGE, R0, step->b, done);
	emit_count(emitter->out, GLOBAL(faults[FAULT_CONTENDED]));
}

static void emit_update(struct emitter *emitter, const struct instruction *step, uint32_t done)
{
	const uint32_t found = emit_new_label(emitter->out);

	call_on_key(emitter, BPF_FUNC_map_lookup_elem, step);
	emit_branch(emitter->out, BPF_JNE, R0, constant(0), found);
	emit_global(emitter->out, R3, GLOBAL(zeros));
	emit_term(emitter->out, R4, constant(BPF_NOEXIST));
	call_on_key(emitter, BPF_FUNC_map_update_elem, step);
	call_on_key(emitter, BPF_FUNC_map_lookup_elem, step);
	emit_branch(emitter->out, BPF_JNE, R0, constant(0), found);
	count_refusal(emitter, step->map);
	emit_set(emitter->out, step->to, constant(0));
	emit_jump(emitter->out, done);
	emit_label(emitter->out, found);
	emit_between(emitter->out, BPF_MOV, R3, R0);
	if (map_counts_updates(step->map)) {
		emit_term(emitter->out, R1, constant(1));
		emit_atomic(emitter->out, BPF_ADD, R3, WORD, R1);
	}
	if (step->opcode == OP_MAP_RAISE) {
		emit_raise(emitter, step, done);
		return;
	}
	if (step->c.is_slot || step->c.number) {
		emit_term(emitter->out, R1, step->c);
		emit_branch(emitter->out, BPF_JGE, R1, constant(map_value_size(step->map) / WORD),
			    done);
		emit_math(emitter->out, BPF_LSH, R1, constant(3));
		emit_between(emitter->out, BPF_ADD, R3, R1);
	}
	emit_term(emitter->out, R1, step->b);
	emit_atomic(emitter->out, BPF_ADD | BPF_FETCH, R3, 0, R1);
	emit_store(emitter->out, step->to, R1);
}

void emit_map_use(struct emitter *emitter, const struct instruction *step)
{
	const uint32_t done = emit_new_label(emitter->out);

	choose_bank(emitter, step->map, step->opcode != OP_MAP_GET);
	if (step->opcode == OP_MAP_GET) {
		emit_get(emitter, step, done);
	} else if (step->opcode == OP_MAP_DELETE) {
		call_on_key(emitter, BPF_FUNC_map_delete_elem, step);
		emit_set(emitter->out, step->second ?: SLOT_SPARE, constant(1));
		emit_branch(emitter->out, BPF_JEQ, R0, constant(0), done);
		emit_set(emitter->out, step->second ?: SLOT_SPARE, constant(0));
	} else if (step->opcode == OP_MAP_SET) {
		emit_address(emitter->out, R3, step->b.number);
		emit_term(emitter->out, R4, constant(BPF_ANY));
		call_on_key(emitter, BPF_FUNC_map_update_elem, step);
		if (step->second)
			emit_set(emitter->out, step->second, constant(1));
		emit_branch(emitter->out, BPF_JEQ, R0, constant(0), done);
		if (step->second)
			emit_set(emitter->out, step->second, constant(0));
		count_refusal(emitter, step->map);
	} else {
		emit_update(emitter, step, done);
	}
	emit_label(emitter->out, done);
	if (step->opcode != OP_MAP_GET)
		finish_update(emitter, step->map);
}

static void call_with_callback(struct emitter *emitter, enum bpf_func_id helper, uint32_t callback)
{
	emit_refer(emitter->out, callback);
	emit_raw(emitter->out, BPF_LD | BPF_DW, R2, BPF_PSEUDO_FUNC, 0, 0);
	emit_raw(emitter->out, 0, 0, 0, 0, 0);
	emit_between(emitter->out, BPF_MOV, R3, STACK);
	emit_math(emitter->out, BPF_ADD, R3, constant(SAVED_REGISTERS));
	emit_term(emitter->out, R4, constant(0));
	emit_call(emitter->out, helper);
}

/* Each bank has a call of its own, as the verifier wants to know which map a walk is over. */
void emit_loop(struct emitter *emitter, const struct instruction *step, uint32_t callback)
{
	const uint32_t first_bank = emit_new_label(emitter->out),
		       done = emit_new_label(emitter->out);

	emit_raw(emitter->out, BPF_STX | BPF_MEM | BPF_DW, STACK, CONTEXT, SAVED_REGISTERS, 0);
	emit_raw(emitter->out, BPF_STX | BPF_MEM | BPF_DW, STACK, FRAME, SAVED_REGISTERS + WORD, 0);
	if (!step->map) {
		emit_term(emitter->out, R1, constant(step->size));
		call_with_callback(emitter, BPF_FUNC_loop, callback);
		return;
	}
	if (step->map->is_emptied) {
		emit_global(emitter->out, R0,
			    state_offset(step->map, offsetof(struct map_state, state)));
		emit_load(emitter->out, R0, R0, 0);
		emit_math(emitter->out, BPF_AND, R0, constant(1));
		emit_branch(emitter->out, BPF_JEQ, R0, constant(0), first_bank);
		emit_map(emitter->out, R1, emitter->kernel->banks[step->map->index][1]);
		call_with_callback(emitter, BPF_FUNC_for_each_map_elem, callback);
		emit_jump(emitter->out, done);
	}
	emit_label(emitter->out, first_bank);
	emit_map(emitter->out, R1, emitter->kernel->banks[step->map->index][0]);
	call_with_callback(emitter, BPF_FUNC_for_each_map_elem, callback);
	emit_label(emitter->out, done);
}

void emit_callback_start(struct emitter *emitter, const struct instruction *loop)
{
	const int saved = loop->map ? R4 : R2;

	emit_load(emitter->out, CONTEXT, saved, 0);
	emit_load(emitter->out, FRAME, saved, WORD);
	if (loop->map && loop->size) {
		emit_copy(emitter->out, loop->to, R2, 0, map_key_size(loop->map));
		emit_copy(emitter->out, loop->to + map_key_size(loop->map), R3, 0,
			  map_value_size(loop->map));
	}
}

/* Waking the tracer costs many times what a hit does, so it polls the ring instead. */
void emit_send(struct emitter *emitter, const struct instruction *step)
{
	const uint32_t done = emit_new_label(emitter->out);

	emit_map(emitter->out, R1, emitter->kernel->ring_map);
	emit_address(emitter->out, R2, step->a.number);
	emit_term(emitter->out, R3, constant(step->size));
	emit_term(emitter->out, R4, constant(BPF_RB_NO_WAKEUP));
	emit_call(emitter->out, BPF_FUNC_ringbuf_output);
	emit_branch(emitter->out, BPF_JEQ, R0, constant(0), done);
	emit_count(emitter->out, GLOBAL(faults[FAULT_OUTPUT]));
	emit_label(emitter->out, done);
}
