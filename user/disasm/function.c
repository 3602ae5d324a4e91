#include "disasm/function.h"

#include "disasm/flow.h"

static const char breaks_atomics[] = "a probe could keep its atomic sequence from ever succeeding";

/*
 * A probe on an endbr64 or bti is single-stepped, which takes a second trap. The instruction after
 * it is often a push, which the kernel emulates.
 */
static bool is_better_skipped(const struct part *part, uint64_t address,
			      const struct instruction *instruction)
{
	struct instruction next;

	address += instruction->size;
	return instruction->is_landing_pad && part_decode(part, address, &next) &&
	       next.takes_probe && next.flow == FLOW_NEXT &&
	       !(part->marks[address - part->start] & MARK_TARGET);
}

/* The first instruction that takes a probe, if every call runs it. */
static const char *find_entry(const struct part *part, struct function_probe *entry)
{
	struct instruction instruction;

	for (entry->address = part->start; part_decode(part, entry->address, &instruction);
	     entry->address += instruction.size) {
		if (instruction.takes_probe &&
		    !is_better_skipped(part, entry->address, &instruction))
			return NULL;
		entry->has_lost_arguments |= instruction.writes != 0;
		if (instruction.flow != FLOW_NEXT || instruction.is_exclusive)
			break;
	}
	return "the kernel cannot probe its first instructions";
}

static struct function_probe probe_for(const struct parts *parts, const struct transfer *transfer,
				       uint64_t entry)
{
	const struct instruction *instruction = &transfer->instruction;
	struct function_probe probe = {
		transfer->address,
		transfer->leaves,
		{ instruction->bits, .test = instruction->test, .loops = !transfer->leaves },
		instruction->operand,
		instruction->is_return,
		instruction->target,
	};

	if (instruction->flow != FLOW_COMPUTED)
		return probe;
	probe.guard.test = GUARD_LEAVES;
	for (size_t i = 0; i < parts->count; i++) {
		/* A computed jump to the function's own entry is a call like any other. */
		const uint64_t start = i ? parts->items[i].start : entry + 1;

		probe.guard.parts[i] =
			(struct code_range){ (int64_t)(start - transfer->address),
					     parts->items[i].start + parts->items[i].size - start };
	}
	return probe;
}

/* Returns why it cannot be probed, or NULL. */
static const char *check_transfer(struct elf_file *file, const struct function_flow *flow,
				  const struct transfer *transfer)
{
	const struct instruction *instruction = &transfer->instruction;

	if (transfer->is_unverified ||
	    elf_file_contents_at(file, transfer->address) == CONTENTS_DATA)
		return PROBLEM_HOLDS_DATA;
	if (!instruction->takes_probe ||
	    (instruction->flow == FLOW_BRANCH && instruction->test == GUARD_NONE))
		return "the kernel cannot probe one of the instructions that leave it";
	return instruction->flow == FLOW_BRANCH && flow->has_exclusive ? breaks_atomics : NULL;
}

static const char *add_probes(struct elf_file *file, const struct function_flow *flow,
			      const struct function_probe *at_entry, function_probe_vector *probes)
{
	const uint64_t entry = at_entry->address;
	const size_t first = probes->count;

	vector_push(probes, *at_entry);
	vector_for_each(transfer, &flow->transfers) {
		const struct instruction *instruction = &transfer->instruction;
		const bool loops = instruction->target >= flow->parts.items[0].start &&
				   instruction->target <= entry;
		const char *problem;

		if (!transfer->leaves && !loops)
			continue;
		problem = check_transfer(file, flow, transfer);
		if (problem)
			return problem;
		/* Of two probes on one instruction, either might run first. */
		if (transfer->address == entry)
			return "it does nothing before it returns or jumps away";
		vector_push(probes, probe_for(&flow->parts, transfer, entry));
		if (loops)
			probes->items[first].guard.test = GUARD_NOT_LOOPING;
	}
	return NULL;
}

const char *function_find_probes(struct code_file *code, const struct symbol *function,
				 function_probe_vector *probes)
{
	const size_t count = probes->count;
	struct function_flow flow;
	const char *problem = function_flow_decode(&flow, code, function);
	struct function_probe entry = { 0 };

	problem = problem ? problem : find_entry(&flow.parts.items[0], &entry);
	problem = problem ? problem : add_probes(&code->elf, &flow, &entry, probes);
	if (problem)
		probes->count = count;
	function_flow_free(&flow);
	return problem;
}

bool function_find_jumps_to(struct code_file *code, const struct symbol *function, uint64_t target,
			    function_probe_vector *probes)
{
	struct function_flow flow;
	const bool is_decoded = !function_flow_decode(&flow, code, function);
	bool has_all = true;

	vector_for_each(transfer, &flow.transfers) {
		if (transfer->instruction.target != target)
			continue;
		if (is_decoded && !check_transfer(&code->elf, &flow, transfer))
			vector_push(probes, probe_for(&flow.parts, transfer, function->address));
		else
			has_all = false;
	}
	function_flow_free(&flow);
	return has_all;
}

bool function_calls(struct code_file *code, const struct symbol *function, uint64_t target,
		    struct code_range parts[MAX_FUNCTION_PARTS])
{
	struct function_flow flow;
	bool calls = false;

	function_flow_decode(&flow, code, function);
	vector_for_each(callee, &flow.callees)
		calls |= *callee == target;
	for (size_t i = 0; calls && i < flow.parts.count; i++)
		parts[i] = (struct code_range){ (int64_t)flow.parts.items[i].start,
						flow.parts.items[i].size };
	function_flow_free(&flow);
	return calls;
}

const char *function_check_address(struct code_file *code, const struct symbol *function,
				   uint64_t address)
{
	struct function_flow flow;
	const char *problem = function_flow_decode(&flow, code, function);
	const struct part *part = problem ? NULL : parts_find(&flow.parts, address);
	const uint8_t marks = part ? part->marks[address - part->start] : 0;
	struct instruction instruction;

	if (marks & MARK_INSIDE)
		problem = "it is in the middle of an instruction";
	else if (!problem && (!(marks & MARK_START) || (marks & MARK_UNVERIFIED)))
		problem = "no path from the function's start is known to lead there";
	else if (!problem &&
		 (!part_decode(part, address, &instruction) || !instruction.takes_probe))
		problem = "the kernel cannot probe that instruction";
	else if (!problem && flow.has_exclusive)
		problem = breaks_atomics;
	function_flow_free(&flow);
	return problem;
}

void function_find_references(const struct elf_file *file, const struct symbol *function,
			      code_address_vector *addresses)
{
	uint64_t pages[ARM64_REGISTER_COUNT] = { 0 };
	struct instruction instruction;
	struct parts parts = { 0 };
	const bool is_read = !parts_add(&parts, file, function->address, function->size);

	for (uint64_t at = function->address; is_read && part_decode(parts.items, at, &instruction);
	     at += instruction.size) {
		if (HOST_MACHINE == EM_AARCH64 && !instruction.reference)
			instruction.reference = instruction_complete_address_arm64(
				parts.items->bytes + (at - function->address), at, pages);
		if (instruction.reference && !instruction.loads)
			vector_push(addresses, instruction.reference);
	}
	parts_free(&parts);
}
