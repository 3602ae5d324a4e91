#include "disasm/flow.h"

#include "disasm/jump_tables.h"
#include "dwarf/eh_frame.h"
#include "dwarf/unwind.h"

/* A case may hold another switch, whose cases lie before it, so one pass does not find them all. */
#define CASE_ROUNDS 3

static const char shares_code[] = "it jumps into the middle of other code";

struct walk {
	struct function_flow *flow;
	struct code_file *code;
	uint64_t start;
	code_address_vector pending; /* where decoding is still to start from */
	struct jump_tables tables;
	bool has_computed_jump;
	bool is_guessing;   /* no direct flow reaches what is being decoded */
	bool is_unverified; /* nor does any jump table */
};

static const char *add_part(struct walk *walk, uint64_t start, uint64_t size)
{
	const char *problem = parts_add(&walk->flow->parts, &walk->code->elf, start, size);
	struct unwind_entry entry;

	if (!problem && code_file_unwind_entry(walk->code, start, &entry) &&
	    !code_file_add_handlers(walk->code, &entry, &walk->pending))
		return "its table of exception handlers cannot be read";
	return problem;
}

/*
 * A jump that is made while the function still has a stack frame is no tail call. On arm64 this
 * cannot be told, as clang 14 writes no call frame information for epilogues.
 */
static bool has_frame_at(const struct walk *walk, uint64_t address)
{
	const struct caller_rule rule = code_file_caller_rule(walk->code, address);

	return HOST_MACHINE == EM_X86_64 && rule.base != CALLER_UNKNOWN &&
	       (rule.base != CALLER_FROM_STACK_POINTER || rule.offset);
}

/*
 * Recognises a cold part in a stripped file: gcc puts its unwind entry straight after its
 * function's, and its code at a lower address.
 */
static bool looks_cold(const struct walk *walk, const struct unwind_entry *entry)
{
	struct unwind_entry own;

	return code_file_unwind_entry(walk->code, walk->start, &own) &&
	       own.next_offset == entry->offset && entry->start < own.start;
}

/* A jump out of the known parts is a tail call, or else shows where the cold part is. */
static const char *follow_outwards(struct walk *walk, struct transfer *jump)
{
	const uint64_t target = jump->instruction.target;
	const struct symbol *symbol = elf_file_function_at(&walk->code->elf, target);
	struct unwind_entry entry;

	if (symbol && symbol_is_cold_part(symbol))
		return add_part(walk, symbol->address, symbol->size);
	if (symbol || elf_file_is_in_linkage_table(&walk->code->elf, target))
		jump->leaves = !symbol || symbol->address == target;
	else if (!code_file_unwind_entry(walk->code, target, &entry))
		jump->leaves = jump->instruction.flow == FLOW_JUMP;
	else if (entry.start != target || has_frame_at(walk, jump->address) ||
		 looks_cold(walk, &entry))
		return add_part(walk, entry.start, entry.size);
	else
		jump->leaves = true;
	return jump->leaves ? NULL : shares_code;
}

static const char *note_flow(struct walk *walk, uint64_t address,
			     const struct instruction *instruction)
{
	struct transfer transfer = { address, *instruction, instruction->flow == FLOW_LEAVE,
				     walk->is_unverified };
	const uint64_t target = instruction->target;
	const char *problem = NULL;
	const struct part *part;

	walk->flow->has_exclusive |= instruction->is_exclusive;
	jump_tables_note_reference(&walk->tables, address, instruction);
	switch (instruction->flow) {
	case FLOW_CALL:
		vector_push(&walk->flow->callees, target);
		return target > walk->start && parts_find(&walk->flow->parts, target) ==
						       walk->flow->parts.items
			       ? "it calls into its own middle, as a retpoline does"
			       : NULL;
	case FLOW_JUMP:
	case FLOW_BRANCH:
		if (!parts_find(&walk->flow->parts, target))
			problem = follow_outwards(walk, &transfer);
		part = parts_find(&walk->flow->parts, target);
		if (part) {
			part->marks[target - part->start] |= MARK_TARGET;
			vector_push(&walk->pending, target);
		}
		break;
	case FLOW_COMPUTED:
	case FLOW_SWITCH:
		walk->has_computed_jump = true;
		transfer.leaves =
			instruction->flow == FLOW_COMPUTED && !has_frame_at(walk, address);
		break;
	case FLOW_LEAVE:
		break;
	default:
		return NULL;
	}
	vector_push(&walk->flow->transfers, transfer);
	return problem;
}

static bool falls_through(enum flow flow)
{
	return flow == FLOW_NEXT || flow == FLOW_CALL || flow == FLOW_BRANCH;
}

static const char *walk_straight(struct walk *walk, uint64_t address)
{
	const struct part *part = parts_find(&walk->flow->parts, address);
	struct instruction instruction = { .flow = FLOW_NEXT };
	const char *problem = NULL;

	if (!part)
		return shares_code;
	for (; !problem && falls_through(instruction.flow) && address - part->start < part->size;
	     address += instruction.size) {
		uint8_t *marks = part->marks + (address - part->start);

		if (instruction.flow == FLOW_CALL)
			*marks |= MARK_AFTER_CALL;
		if (*marks & MARK_START)
			break;
		if (!part_decode(part, address, &instruction))
			return PROBLEM_UNDECODABLE;
		for (size_t i = 0; i < instruction.size; i++) {
			if (marks[i] & (MARK_START | MARK_INSIDE))
				return "its instructions overlap";
			marks[i] |= (i ? MARK_INSIDE : MARK_START) |
				    (walk->is_guessing ? MARK_GUESSED : 0) |
				    (walk->is_unverified ? MARK_UNVERIFIED : 0);
		}
		problem = note_flow(walk, address, &instruction);
	}
	return problem;
}

static const char *walk_from(struct walk *walk, uint64_t address)
{
	const char *problem = walk_straight(walk, address);

	while (!problem && walk->pending.count)
		problem = walk_straight(walk, walk->pending.items[--walk->pending.count]);
	return problem;
}

/*
 * Decodes bytes that no flow has reached: from each address that a jump table names or, in the last
 * round, from everything that is not padding.
 */
static const char *guess_cases(struct walk *walk, const struct part *part)
{
	const char *problem = NULL;

	for (uint64_t offset = 0; !problem && offset < part->size; offset++) {
		const uint64_t address = part->start + offset;
		struct instruction instruction;

		if (part->marks[offset] & (MARK_START | MARK_INSIDE))
			continue;
		if (!part_decode(part, address, &instruction))
			instruction = (struct instruction){ .size = 1 };
		if (walk->is_unverified ? !instruction.is_padding
					: jump_tables_lead_to(&walk->tables, address))
			problem = walk_from(walk, address);
		else
			offset += instruction.size - 1;
	}
	return problem;
}

/*
 * With no computed jump, the bytes that were not reached are padding or data, and are left alone.
 */
static const char *walk_all(struct walk *walk)
{
	const char *problem = walk_from(walk, walk->start);

	walk->is_guessing = true;
	for (int round = 0; walk->has_computed_jump && round <= CASE_ROUNDS; round++) {
		walk->is_unverified = round == CASE_ROUNDS;
		for (size_t i = 0; !problem && i < walk->flow->parts.count; i++)
			problem = guess_cases(walk, &walk->flow->parts.items[i]);
	}
	return jump_tables_overlap_data(&walk->tables) ? PROBLEM_HOLDS_DATA : problem;
}

const char *function_flow_decode(struct function_flow *flow, struct code_file *code,
				 const struct symbol *function)
{
	struct walk walk = { flow, code, function->address,
			     .tables = { &code->elf, &flow->parts } };
	const char *problem;

	*flow = (struct function_flow){ 0 };
	problem = add_part(&walk, function->address, function->size) ?: walk_all(&walk);
	vector_free(&walk.pending);
	jump_tables_free(&walk.tables);
	return problem;
}

void function_flow_free(struct function_flow *flow)
{
	parts_free(&flow->parts);
	vector_free(&flow->transfers);
	vector_free(&flow->callees);
}
