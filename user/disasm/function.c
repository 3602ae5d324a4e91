/*
 * A probe in the middle of an instruction, or in data, would corrupt the program. So the code is
 * decoded by following its flow from the entry, and whatever is in doubt refuses the function.
 */
#include "disasm/function.h"

#include "disasm/walk.h"
#include "dwarf/unwind.h"
#include "elf/reading.h"
#include "util/number.h"

#define MAX_PART_SIZE (4 * MIB)
/* A case may hold another switch, whose cases lie before it. */
#define CASE_ROUNDS 3

static const char undecodable[] = "some of its code cannot be decoded";
static const char shares_code[] = "it jumps into the middle of other code";
static const char holds_data[] = "some of its bytes may be data, which a probe would change";

/* From the file, as memory may hold someone's breakpoints. */
static const char *add_part(struct walk *walk, uint64_t start, uint64_t size)
{
	struct unwind_entry entry;
	struct part *part;
	uint64_t offset;

	if (walk->part_count == MAX_FUNCTION_PARTS)
		return "it is split into more than two parts";
	if (size > MAX_PART_SIZE)
		return "it is over 4 MiB long";
	if (!elf_file_offset(&walk->code->elf, start, size, PF_X, &offset) ||
	    offset < sizeof(Elf64_Ehdr))
		return "it is not in the file's code";
	part = &walk->parts[walk->part_count++];
	*part = (struct part){ start, size, memory_zeroed(size, 1), memory_zeroed(size, 1) };
	if (code_file_unwind_entry(walk->code, start, &entry) &&
	    !code_file_add_handlers(walk->code, &entry, &walk->pending))
		return "its table of exception handlers cannot be read";
	return read_without_lock(walk->code->elf.fd, part->bytes, size, (off_t)offset) ==
			       (ssize_t)size
		       ? NULL
		       : undecodable;
}

/* Then no jump there is a tail call. On arm64, clang 14 does not describe its epilogues. */
static bool has_frame_at(const struct walk *walk, uint64_t address)
{
	const struct caller_rule rule = code_file_caller_rule(walk->code, address);

	return HOST_MACHINE == EM_X86_64 && rule.base != CALLER_UNKNOWN &&
	       (rule.base != CALLER_FROM_STACK_POINTER || rule.offset);
}

static bool is_in_linkage_table(const struct elf_file *file, uint64_t address)
{
	static const char *const names[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const struct elf_section *section = elf_file_section(file, names[i]);

		if (section && address - section->header.sh_addr < section->header.sh_size)
			return true;
	}
	return false;
}

/*
 * For a stripped file: gcc describes a cold part just after its function, and puts it far before.
 */
static bool looks_cold(const struct walk *walk, const struct unwind_entry *entry)
{
	struct unwind_entry own;

	return code_file_unwind_entry(walk->code, walk->parts[0].start, &own) &&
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
	if (symbol || is_in_linkage_table(&walk->code->elf, target))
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
				     walk->is_doubtful };
	const uint64_t target = instruction->target;
	const char *problem = NULL;
	struct part *part;

	walk->has_exclusive |= instruction->is_exclusive;
	cases_note_reference(walk, address, instruction);
	switch (instruction->flow) {
	case FLOW_CALL:
		return target > walk->parts[0].start && part_at(walk, target) == walk->parts
			       ? "it calls into its own middle, as a retpoline does"
			       : NULL;
	case FLOW_JUMP:
	case FLOW_BRANCH:
		if (!part_at(walk, target))
			problem = follow_outwards(walk, &transfer);
		part = part_at(walk, target);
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
	vector_push(&walk->transfers, transfer);
	return problem;
}

static bool goes_on(enum flow flow)
{
	return flow == FLOW_NEXT || flow == FLOW_CALL || flow == FLOW_BRANCH;
}

static const char *walk_straight(struct walk *walk, uint64_t address)
{
	const struct part *part = part_at(walk, address);
	struct instruction instruction = { .flow = FLOW_NEXT };
	const char *problem = NULL;

	if (!part)
		return shares_code;
	for (; !problem && goes_on(instruction.flow) && address - part->start < part->size;
	     address += instruction.size) {
		uint8_t *marks = part->marks + (address - part->start);

		if (instruction.flow == FLOW_CALL)
			*marks |= MARK_AFTER_CALL;
		if (*marks & MARK_START)
			break;
		if (!decode(part, address, &instruction))
			return undecodable;
		for (size_t i = 0; i < instruction.size; i++) {
			if (marks[i] & (MARK_START | MARK_INSIDE))
				return "its instructions overlap";
			marks[i] |= (i ? MARK_INSIDE : MARK_START) |
				    (walk->is_guessing ? MARK_GUESSED : 0);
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
 * Goes through what nothing has reached, for the known cases or, once in doubt, for all but
 * padding.
 */
static const char *guess_cases(struct walk *walk, const struct part *part)
{
	const char *problem = NULL;

	for (uint64_t offset = 0; !problem && offset < part->size; offset++) {
		const uint64_t address = part->start + offset;
		struct instruction instruction;

		if (part->marks[offset] & (MARK_START | MARK_INSIDE))
			continue;
		if (!decode(part, address, &instruction))
			instruction = (struct instruction){ .size = 1 };
		if (walk->is_doubtful ? !instruction.is_padding : cases_include(walk, address))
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
	const char *problem = walk_from(walk, walk->parts[0].start);

	walk->is_guessing = true;
	for (int round = 0; walk->has_computed_jump && round <= CASE_ROUNDS; round++) {
		walk->is_doubtful = round == CASE_ROUNDS;
		for (size_t i = 0; !problem && i < walk->part_count; i++)
			problem = guess_cases(walk, &walk->parts[i]);
	}
	return cases_overlap_data(walk) ? holds_data : problem;
}

/* The kernel emulates the push that often follows a landing pad, which saves a second trap. */
static bool is_better_passed(const struct part *part, uint64_t address,
			     const struct instruction *instruction)
{
	struct instruction next;

	address += instruction->size;
	return instruction->is_landing_pad && decode(part, address, &next) && next.takes_probe &&
	       next.flow == FLOW_NEXT && !(part->marks[address - part->start] & MARK_TARGET);
}

/* The first instruction that takes a probe, if every call runs it. */
static const char *find_entry(const struct part *part, uint64_t *entry)
{
	struct instruction instruction;

	for (*entry = part->start; decode(part, *entry, &instruction); *entry += instruction.size) {
		if (instruction.takes_probe && !is_better_passed(part, *entry, &instruction))
			return NULL;
		if (instruction.flow != FLOW_NEXT || instruction.is_exclusive)
			break;
	}
	return "the kernel cannot probe its first instructions";
}

static struct function_probe probe_for(const struct walk *walk, const struct transfer *transfer,
				       uint64_t entry)
{
	const struct instruction *instruction = &transfer->instruction;
	struct function_probe probe = {
		transfer->address,
		transfer->leaves,
		{ instruction->bits, .test = instruction->test, .loops = !transfer->leaves },
		instruction->operand,
	};

	if (instruction->flow != FLOW_COMPUTED)
		return probe;
	probe.guard.test = GUARD_LEAVES;
	for (size_t i = 0; i < walk->part_count; i++) {
		/* A computed jump to the function's own entry is a call like any other. */
		const uint64_t start = i ? walk->parts[i].start : entry + 1;

		probe.guard.parts[i] =
			(struct code_range){ (int64_t)(start - transfer->address),
					     walk->parts[i].start + walk->parts[i].size - start };
	}
	return probe;
}

static const char *add_probes(const struct walk *walk, uint64_t entry,
			      function_probe_vector *probes)
{
	const size_t first = probes->count;

	vector_push(probes, (struct function_probe){ entry });
	vector_for_each(transfer, &walk->transfers) {
		const struct instruction *instruction = &transfer->instruction;
		const bool loops =
			instruction->target >= walk->parts[0].start && instruction->target <= entry;

		if (!transfer->leaves && !loops)
			continue;
		if (transfer->is_doubtful ||
		    elf_file_contents_at(&walk->code->elf, transfer->address) == CONTENTS_DATA)
			return holds_data;
		/* Of two probes on one instruction, either might run first. */
		if (transfer->address == entry)
			return "it does nothing before it returns or jumps away";
		if (!instruction->takes_probe ||
		    (instruction->flow == FLOW_BRANCH && instruction->test == GUARD_NONE))
			return "the kernel cannot probe one of the instructions that leave it";
		if (instruction->flow == FLOW_BRANCH && walk->has_exclusive)
			return "a probe could keep its atomic sequence from ever succeeding";
		vector_push(probes, probe_for(walk, transfer, entry));
		if (loops)
			probes->items[first].guard.test = GUARD_NOT_LOOPING;
	}
	return NULL;
}

const char *function_find_probes(struct code_file *code, const struct symbol *function,
				 function_probe_vector *probes)
{
	const size_t count = probes->count;
	struct walk walk = { code };
	const char *problem = add_part(&walk, function->address, function->size);
	uint64_t entry = 0;

	problem = problem ? problem : walk_all(&walk);
	problem = problem ? problem : find_entry(&walk.parts[0], &entry);
	problem = problem ? problem : add_probes(&walk, entry, probes);
	if (problem)
		probes->count = count;
	for (size_t i = 0; i < walk.part_count; i++) {
		free(walk.parts[i].bytes);
		free(walk.parts[i].marks);
	}
	vector_free(&walk.pending);
	vector_free(&walk.transfers);
	vector_free(&walk.data_uses);
	vector_free(&walk.tables);
	return problem;
}
