/* Encodes BPF instructions, and resolves their labels. */
#include "query/bpf/emit.h"

/* A jump has 16 bits, and the kernel lengthens the code when it inlines helpers. */
#define MAX_INSTRUCTIONS 24000
/* The verifier keeps up to 8192 paths waiting. */
#define MAX_JUMPS 8000

void emit_raw(struct emitter *emitter, uint8_t code, int to, int from, int offset, int32_t number)
{
	if (emitter->code.count <= MAX_INSTRUCTIONS)
		vector_push(&emitter->code,
			    (struct bpf_insn){ code, to, from, (int16_t)offset, number });
}

static void emit_wide(struct emitter *emitter, int to, int kind, uint64_t number)
{
	emit_raw(emitter, BPF_LD | BPF_DW, to, kind, 0, (int32_t)number);
	emit_raw(emitter, 0, 0, 0, 0, (int32_t)(number >> 32));
}

static bool is_immediate(struct term term)
{
	return !term.is_slot && (int64_t)term.number == (int32_t)term.number;
}

void emit_load(struct emitter *emitter, int to, int base, uint32_t offset)
{
	emit_raw(emitter, BPF_LDX | BPF_MEM | BPF_DW, to, base, (int)offset, 0);
}

void emit_store(struct emitter *emitter, uint32_t slot, int from)
{
	emit_raw(emitter, BPF_STX | BPF_MEM | BPF_DW, FRAME, from, (int)slot, 0);
}

void emit_term(struct emitter *emitter, int to, struct term value)
{
	if (value.is_slot)
		emit_load(emitter, to, FRAME, value.number);
	else if (is_immediate(value))
		emit_raw(emitter, BPF_ALU64 | BPF_MOV, to, 0, 0, (int32_t)value.number);
	else
		emit_wide(emitter, to, 0, value.number);
}

void emit_set(struct emitter *emitter, uint32_t slot, struct term value)
{
	if (is_immediate(value)) {
		emit_raw(emitter, BPF_ST | BPF_MEM | BPF_DW, FRAME, 0, (int)slot,
			 (int32_t)value.number);
		return;
	}
	emit_term(emitter, R5, value);
	emit_store(emitter, slot, R5);
}

void emit_between(struct emitter *emitter, uint8_t operation, int to, int from)
{
	emit_raw(emitter, BPF_ALU64 | operation | BPF_X, to, from, 0, 0);
}

void emit_math(struct emitter *emitter, uint8_t operation, int to, struct term value)
{
	if (is_immediate(value)) {
		emit_raw(emitter, BPF_ALU64 | operation, to, 0, 0, (int32_t)value.number);
		return;
	}
	emit_term(emitter, R5, value);
	emit_between(emitter, operation, to, R5);
}

void emit_address(struct emitter *emitter, int to, uint32_t slot)
{
	emit_between(emitter, BPF_MOV, to, FRAME);
	emit_math(emitter, BPF_ADD, to, constant(slot));
}

void emit_map(struct emitter *emitter, int to, int fd)
{
	emit_wide(emitter, to, BPF_PSEUDO_MAP_FD, fd);
}

void emit_global(struct emitter *emitter, int to, size_t offset)
{
	emit_wide(emitter, to, BPF_PSEUDO_MAP_VALUE,
		  (uint64_t)offset << 32 | (uint32_t)emitter->kernel->globals_map);
}

void emit_call(struct emitter *emitter, enum bpf_func_id helper)
{
	emit_raw(emitter, BPF_JMP | BPF_CALL, 0, 0, 0, helper);
}

void emit_atomic(struct emitter *emitter, int32_t operation, int base, int offset, int from)
{
	emit_raw(emitter, BPF_STX | BPF_ATOMIC | BPF_DW, base, from, offset, operation);
}

void emit_count(struct emitter *emitter, size_t offset)
{
	emit_global(emitter, R1, offset);
	emit_term(emitter, R2, constant(1));
	emit_atomic(emitter, BPF_ADD, R1, 0, R2);
}

void emit_zero(struct emitter *emitter, uint32_t slot, uint32_t size)
{
	for (uint32_t at = 0; at < size; at += WORD)
		emit_set(emitter, slot + at, constant(0));
}

void emit_copy(struct emitter *emitter, uint32_t slot, int base, uint32_t offset, uint32_t size)
{
	for (uint32_t at = 0; at < size; at += WORD) {
		emit_load(emitter, R5, base, offset + at);
		emit_store(emitter, slot + at, R5);
	}
}

void emit_return(struct emitter *emitter, int32_t value)
{
	emit_term(emitter, R0, constant(value));
	emit_raw(emitter, BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
}

uint32_t emit_new_label(struct emitter *emitter)
{
	vector_push(&emitter->labels, LABEL_UNUSED);
	return emitter->labels.count - 1;
}

void emit_label(struct emitter *emitter, uint32_t label)
{
	emitter->labels.items[label] = (int64_t)emitter->code.count;
}

void emit_refer(struct emitter *emitter, uint32_t label)
{
	if (emitter->labels.items[label] == LABEL_UNUSED)
		emitter->labels.items[label] = LABEL_WANTED;
	vector_push(&emitter->jumps, (struct jump){ emitter->code.count, label });
}

void emit_jump(struct emitter *emitter, uint32_t label)
{
	emit_refer(emitter, label);
	emit_raw(emitter, BPF_JMP | BPF_JA, 0, 0, 0, 0);
}

void emit_branch(struct emitter *emitter, uint8_t test, int left, struct term right, uint32_t label)
{
	if (!is_immediate(right))
		emit_term(emitter, R5, right);
	emit_refer(emitter, label);
	if (is_immediate(right))
		emit_raw(emitter, BPF_JMP | test, left, 0, 0, (int32_t)right.number);
	else
		emit_raw(emitter, BPF_JMP | test | BPF_X, left, R5, 0, 0);
}

bool emit_link(struct emitter *emitter)
{
	if (emitter->code.count > MAX_INSTRUCTIONS || emitter->jumps.count > MAX_JUMPS)
		return false;
	vector_for_each(jump, &emitter->jumps) {
		struct bpf_insn *from = &emitter->code.items[jump->from];
		const int64_t distance = emitter->labels.items[jump->label] - jump->from - 1;

		if (BPF_CLASS(from->code) == BPF_LD)
			from->imm = (int32_t)distance;
		else
			from->off = (int16_t)distance;
	}
	return true;
}

void emitter_free(struct emitter *emitter)
{
	vector_free(&emitter->code);
	vector_free(&emitter->functions);
	vector_free(&emitter->labels);
	vector_free(&emitter->jumps);
	vector_free(&emitter->loops);
}
