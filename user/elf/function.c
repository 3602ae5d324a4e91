/*
 * A probe in the middle of an instruction, or in data, would corrupt the program. So the code is
 * decoded by following its flow from the entry, and whatever is in doubt refuses the function.
 */
#include "elf/function.h"

#include <unistd.h>

#include "base/number.h"
#include "elf/unwind.h"

#define MAX_PART_SIZE (4 * MIB)

static const char undecodable[] = "some of its code cannot be decoded";
static const char shares_code[] = "it jumps into the middle of other code";

enum mark {
	MARK_START = 1,
	MARK_INSIDE = 2,
	MARK_TARGET = 4,
};

/* The function's own range, or its cold part. */
struct part {
	uint64_t start;
	uint64_t size;
	uint8_t *bytes;
	uint8_t *marks;
};

struct transfer {
	uint64_t address;
	struct instruction instruction;
	bool leaves;
};

struct walk {
	struct code_file *code;
	struct part parts[MAX_FUNCTION_PARTS];
	size_t part_count;
	VECTOR(uint64_t) pending;
	VECTOR(struct transfer) transfers;
	bool has_hidden_flow; /* through a table of cases or of exception handlers */
	bool has_exclusive;
};

bool symbol_is_cold_part(const struct symbol *symbol)
{
	return strstr(symbol->name, ".cold");
}

static struct part *part_at(struct walk *walk, uint64_t address)
{
	for (struct part *part = walk->parts; part < walk->parts + walk->part_count; part++) {
		if (address - part->start < part->size)
			return part;
	}
	return NULL;
}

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
	walk->has_hidden_flow |=
		code_file_unwind_entry(walk->code, start, &entry) && entry.has_handlers;
	return pread(walk->code->elf.fd, part->bytes, size, (off_t)offset) == (ssize_t)size
		       ? NULL
		       : undecodable;
}

static bool decode(const struct part *part, uint64_t address, struct instruction *instruction)
{
	const uint64_t offset = address - part->start;

	return offset < part->size &&
	       (HOST_MACHINE == EM_X86_64 ? instruction_decode_x86 : instruction_decode_arm64)(
		       part->bytes + offset, part->size - offset, address, instruction);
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
	GElf_Shdr header;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (elf_file_section(file, names[i], NULL, &header) &&
		    address - header.sh_addr < header.sh_size)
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
	       own.next_place == entry->place && entry->start < own.start;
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
	struct transfer transfer = { address, *instruction, instruction->flow == FLOW_LEAVE };
	const uint64_t target = instruction->target;
	const char *problem = NULL;
	struct part *part;

	walk->has_exclusive |= instruction->is_exclusive;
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
		walk->has_hidden_flow = true;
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

	for (; !problem && goes_on(instruction.flow) && address - part->start < part->size;
	     address += instruction.size) {
		uint8_t *marks = part->marks + (address - part->start);

		if (*marks & MARK_START)
			break;
		if (!decode(part, address, &instruction))
			return undecodable;
		for (size_t i = 0; i < instruction.size; i++) {
			if (marks[i] & (MARK_START | MARK_INSIDE))
				return "its instructions overlap";
			marks[i] |= i ? MARK_INSIDE : MARK_START;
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

/* Without hidden flow, the bytes that were not reached are padding or data, and are left alone. */
static const char *walk_all(struct walk *walk)
{
	const char *problem = walk_from(walk, walk->parts[0].start);

	for (size_t i = 0; walk->has_hidden_flow && i < walk->part_count; i++) {
		const struct part *part = &walk->parts[i];

		for (uint64_t offset = 0; !problem && offset < part->size; offset++) {
			if (!(part->marks[offset] & (MARK_START | MARK_INSIDE)))
				problem = walk_from(walk, part->start + offset);
		}
	}
	return problem;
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
	return problem;
}
