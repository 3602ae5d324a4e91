#include "query/bpf/assembler.h"

/* A jump has 16 bits, and the kernel lengthens the code when it inlines helpers. */
#define MAX_INSTRUCTIONS 24000
/* The verifier keeps up to 8192 paths waiting. */
#define MAX_JUMPS 8000

enum {
	LABEL_UNUSED = -2,
	LABEL_WANTED = -1
};

void emit_raw(struct assembler *out, uint8_t code, int to, int from, int offset, int32_t number)
{
	if (out->code.count <= MAX_INSTRUCTIONS)
		vector_push(&out->code,
			    (struct bpf_insn){ code, to, from, (int16_t)offset, number });
}

static void emit_wide(struct assembler *out, int to, int kind, uint64_t number)
{
	emit_raw(out, BPF_LD | BPF_DW, to, kind, 0, (int32_t)number);
	emit_raw(out, 0, 0, 0, 0, (int32_t)(number >> 32));
}

static bool is_immediate(struct term term)
{
	return !term.is_slot && (int64_t)term.number == (int32_t)term.number;
}

void emit_load(struct assembler *out, int to, int base, uint32_t offset)
{
	emit_raw(out, BPF_LDX | BPF_MEM | BPF_DW, to, base, (int)offset, 0);
}

void emit_store(struct assembler *out, uint32_t slot, int from)
{
	emit_raw(out, BPF_STX | BPF_MEM | BPF_DW, FRAME, from, (int)slot, 0);
}

void emit_term(struct assembler *out, int to, struct term value)
{
	if (value.is_slot)
		emit_load(out, to, FRAME, value.number);
	else if (is_immediate(value))
		emit_raw(out, BPF_ALU64 | BPF_MOV, to, 0, 0, (int32_t)value.number);
	else
		emit_wide(out, to, 0, value.number);
}

void emit_set(struct assembler *out, uint32_t slot, struct term value)
{
	if (is_immediate(value)) {
		emit_raw(out, BPF_ST | BPF_MEM | BPF_DW, FRAME, 0, (int)slot,
			 (int32_t)value.number);
		return;
	}
	emit_term(out, R5, value);
	emit_store(out, slot, R5);
}

void emit_between(struct assembler *out, uint8_t operation, int to, int from)
{
	emit_raw(out, BPF_ALU64 | operation | BPF_X, to, from, 0, 0);
}

void emit_math(struct assembler *out, uint8_t operation, int to, struct term value)
{
	if (is_immediate(value)) {
		emit_raw(out, BPF_ALU64 | operation, to, 0, 0, (int32_t)value.number);
		return;
	}
	emit_term(out, R5, value);
	emit_between(out, operation, to, R5);
}

void emit_address(struct assembler *out, int to, uint32_t slot)
{
	emit_between(out, BPF_MOV, to, FRAME);
	emit_math(out, BPF_ADD, to, constant(slot));
}

void emit_map(struct assembler *out, int to, int fd)
{
	emit_wide(out, to, BPF_PSEUDO_MAP_FD, fd);
}

void emit_global(struct assembler *out, int to, size_t offset)
{
	emit_wide(out, to, BPF_PSEUDO_MAP_VALUE,
		  (uint64_t)offset << 32 | (uint32_t)out->globals_map);
}

void emit_call(struct assembler *out, enum bpf_func_id helper)
{
	emit_raw(out, BPF_JMP | BPF_CALL, 0, 0, 0, helper);
}

void emit_atomic(struct assembler *out, int32_t operation, int base, int offset, int from)
{
	emit_raw(out, BPF_STX | BPF_ATOMIC | BPF_DW, base, from, offset, operation);
}

void emit_count(struct assembler *out, size_t offset)
{
	emit_global(out, R1, offset);
	emit_term(out, R2, constant(1));
	emit_atomic(out, BPF_ADD, R1, 0, R2);
}

void emit_zero(struct assembler *out, uint32_t slot, uint32_t size)
{
	for (uint32_t at = 0; at < size; at += WORD)
		emit_set(out, slot + at, constant(0));
}

void emit_copy(struct assembler *out, uint32_t slot, int base, uint32_t offset, uint32_t size)
{
	for (uint32_t at = 0; at < size; at += WORD) {
		emit_load(out, R5, base, offset + at);
		emit_store(out, slot + at, R5);
	}
}

void emit_return(struct assembler *out, int32_t value)
{
	emit_term(out, R0, constant(value));
	emit_raw(out, BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
}

uint32_t emit_new_label(struct assembler *out)
{
	vector_push(&out->labels, LABEL_UNUSED);
	return out->labels.count - 1;
}

void emit_label(struct assembler *out, uint32_t label)
{
	out->labels.items[label] = (int64_t)out->code.count;
}

void emit_refer(struct assembler *out, uint32_t label)
{
	if (out->labels.items[label] == LABEL_UNUSED)
		out->labels.items[label] = LABEL_WANTED;
	vector_push(&out->jumps, (struct jump){ out->code.count, label });
}

void emit_jump(struct assembler *out, uint32_t label)
{
	emit_refer(out, label);
	emit_raw(out, BPF_JMP | BPF_JA, 0, 0, 0, 0);
}

void emit_branch(struct assembler *out, uint8_t test, int left, struct term right, uint32_t label)
{
	if (!is_immediate(right))
		emit_term(out, R5, right);
	emit_refer(out, label);
	if (is_immediate(right))
		emit_raw(out, BPF_JMP | test, left, 0, 0, (int32_t)right.number);
	else
		emit_raw(out, BPF_JMP | test | BPF_X, left, R5, 0, 0);
}

bool assembler_awaits_label(const struct assembler *out, uint32_t label)
{
	return out->labels.items[label] == LABEL_WANTED;
}

bool assembler_link(struct assembler *out)
{
	if (out->code.count > MAX_INSTRUCTIONS || out->jumps.count > MAX_JUMPS)
		return false;
	vector_for_each(jump, &out->jumps) {
		struct bpf_insn *from = &out->code.items[jump->from];
		const int64_t distance = out->labels.items[jump->label] - jump->from - 1;

		if (BPF_CLASS(from->code) == BPF_LD)
			from->imm = (int32_t)distance;
		else
			from->off = (int16_t)distance;
	}
	return true;
}

void assembler_free(struct assembler *out)
{
	vector_free(&out->code);
	vector_free(&out->labels);
	vector_free(&out->jumps);
}

void emit_thread_storage(struct assembler *out, int map)
{
	emit_call(out, BPF_FUNC_get_current_task_btf);
	emit_between(out, BPF_MOV, R2, R0);
	emit_term(out, R3, constant(0));
	emit_term(out, R4, constant(BPF_LOCAL_STORAGE_GET_F_CREATE));
	emit_map(out, R1, map);
	emit_call(out, BPF_FUNC_task_storage_get);
}
