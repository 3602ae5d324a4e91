#include "disasm/function.h"

#include "disasm/flow.h"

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
static const char *find_entry(const struct part *part, uint64_t *entry)
{
	struct instruction instruction;

	for (*entry = part->start; part_decode(part, *entry, &instruction);
	     *entry += instruction.size) {
		if (instruction.takes_probe && !is_better_skipped(part, *entry, &instruction))
			return NULL;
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

static const char *add_probes(struct elf_file *file, const struct function_flow *flow,
			      uint64_t entry, function_probe_vector *probes)
{
	const size_t first = probes->count;

	vector_push(probes, (struct function_probe){ entry });
	vector_for_each(transfer, &flow->transfers) {
		const struct instruction *instruction = &transfer->instruction;
		const bool loops = instruction->target >= flow->parts.items[0].start &&
				   instruction->target <= entry;

		if (!transfer->leaves && !loops)
			continue;
		if (transfer->is_unverified ||
		    elf_file_contents_at(file, transfer->address) == CONTENTS_DATA)
			return PROBLEM_HOLDS_DATA;
		/* Of two probes on one instruction, either might run first. */
		if (transfer->address == entry)
			return "it does nothing before it returns or jumps away";
		if (!instruction->takes_probe ||
		    (instruction->flow == FLOW_BRANCH && instruction->test == GUARD_NONE))
			return "the kernel cannot probe one of the instructions that leave it";
		if (instruction->flow == FLOW_BRANCH && flow->has_exclusive)
			return "a probe could keep its atomic sequence from ever succeeding";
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
	uint64_t entry = 0;

	problem = problem ? problem : find_entry(&flow.parts.items[0], &entry);
	problem = problem ? problem : add_probes(&code->elf, &flow, entry, probes);
	if (problem)
		probes->count = count;
	function_flow_free(&flow);
	return problem;
}
