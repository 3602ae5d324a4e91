#include "symbolize/placement.h"

#include <inttypes.h>

#include "symbolize/probe_places.h"
#include "util/text.h"

/* Each pair is decoded, so a file that had thousands would take minutes. */
#define MAX_RELATIVES 32

/* Whether a call of `first` may go on in `second`, which is then its continuation. */
static bool may_continue(const struct found_function *first, const struct found_function *second)
{
	return first->symbol.address != second->symbol.address &&
	       (first->resolver ? first->resolver == second->resolver
				: second->role == ROLE_PART && first->role != ROLE_PART) &&
	       strcmp(first->symbol.name, second->symbol.name) == 0;
}

static void remark_on(struct function_finder *finder, const struct found_function *function,
		      const char *text)
{
	char *name = demangle_function(function->symbol.name);

	if (!function->is_unused)
		function_finder_remark(finder, string_format("%s %s", name, text));
	free(name);
}

static void remark_on_repeats(struct function_finder *finder, const struct found_function *function)
{
	remark_on(
		finder, function,
		"goes on in other code that has its name, so a call may be seen twice; name that code alone, as nm lists it");
}

static bool can_be_timed(const struct function_finder *finder,
			 const struct found_function *function)
{
	function_probe_vector probes = { 0 };
	const char *problem = function_find_probes(finder->code, &function->symbol, &probes);

	vector_free(&probes);
	return !problem;
}

/* A jump to a continuation does not end the call, and tells the continuation's entry to pass. */
static void hand_over(const struct function_finder *finder, const struct found_function *function,
		      struct function_probe *exit)
{
	vector_for_each(other, &finder->found) {
		if (other->symbol.address == exit->target && may_continue(function, other) &&
		    (finder->view != VIEW_SPAN || can_be_timed(finder, other))) {
			exit->is_exit = false;
			exit->guard.loops = true;
			return;
		}
	}
}

static const char *find_entry_and_exits(const struct function_finder *finder,
					const struct found_function *function,
					function_probe_vector *probes)
{
	const char *problem =
		function->symbol.size
			? function_find_probes(finder->code, &function->symbol, probes)
			: "its symbol has no size";

	vector_for_each(probe, probes) {
		if (probe->is_exit && probe->target)
			hand_over(finder, function, probe);
	}
	return !problem && function->resolver && probes->count == 1
		       ? "it runs on into another function"
		       : problem;
}

static struct function_placement place_at_entry(const struct function_finder *finder,
						const struct found_function *function,
						function_probe_vector *probes)
{
	uint64_t address;

	if (!function_find_entry(finder->elf, &function->symbol, &address) ||
	    (function->is_unused && !address_takes_probe(finder->elf, address)))
		return (struct function_placement){
			"its first instruction is one that some kernels run wrongly under a probe",
			"probe its caller"
		};
	vector_push(probes, (struct function_probe){ address });
	return (struct function_placement){ 0 };
}

static void add_jumps_to_continuations(struct function_finder *finder,
				       const struct found_function *function,
				       function_probe_vector *probes)
{
	function_probe_vector jumps = { 0 };
	size_t relatives = 0;

	vector_for_each(other, &finder->found) {
		if (may_continue(function, other) && relatives++ < MAX_RELATIVES &&
		    !function_find_jumps_to(finder->code, &function->symbol, other->symbol.address,
					    &jumps))
			remark_on_repeats(finder, function);
	}
	vector_for_each(jump, &jumps) {
		if (finder->view == VIEW_ENTRY && jump->guard.test == GUARD_NONE)
			vector_push(probes,
				    (struct function_probe){ jump->address, .guard.loops = true });
		else
			remark_on_repeats(finder, function);
	}
	vector_free(&jumps);
}

/* These keep their return address for later, when the kernel has forgotten the real one. */
static bool returns_twice(const char *name)
{
	return text_ends_with(name, "setjmp") || text_ends_with(name, "vfork") ||
	       text_ends_with(name, "getcontext") || text_ends_with(name, "swapcontext");
}

/* Keeps only its return instructions, unless it can leave in another way. */
static bool keep_returns(function_probe_vector *probes)
{
	size_t kept = 0;

	vector_for_each(probe, probes) {
		if (probe->is_exit && !probe->is_return)
			return false;
		if (probe->is_exit)
			probes->items[kept++] = *probe;
	}
	probes->count = kept;
	return true;
}

/*
 * The kernel's return probe replaces the return address, and an exception that then passes through
 * the function ends the process. So the return instructions are probed, unless a tail call leaves
 * no place for that. Then only a function with a C name, not a C++ or Rust one, is taken not to
 * throw.
 */
static struct function_placement place_at_return(struct function_finder *finder,
						 const struct found_function *function,
						 function_probe_vector *probes)
{
	const char *name = function->own_name;
	struct function_placement placement;

	if (!find_entry_and_exits(finder, function, probes) && keep_returns(probes))
		return (struct function_placement){ 0 };
	probes->count = 0;
	/* A name that is an address says nothing of the language. */
	if (text_starts_with(name, "_Z") || text_starts_with(name, "_R") ||
	    text_starts_with(name, "0x") || function->is_unused)
		return (struct function_placement){
			"its return could only be probed by replacing the return address, which crashes a process if an exception passes",
			"use a uprobe, or probe the function that is called last"
		};
	if (returns_twice(name))
		return (struct function_placement){
			"its return could only be probed by replacing the return address, which crashes a process when it returns a second time",
			"use a uprobe"
		};
	placement = place_at_entry(finder, function, probes);
	placement.replaces_return = true;
	add_jumps_to_continuations(finder, function, probes);
	return placement;
}

static void skip_calls_from(const struct code_range *parts, function_probe_vector *probes)
{
	vector_for_each(probe, probes) {
		if (probe->guard.test == GUARD_LEAVES || probe->guard.loops)
			continue;
		probe->guard.skips_callers = true;
		for (size_t i = 0; i < MAX_FUNCTION_PARTS; i++)
			probe->guard.parts[i] =
				(struct code_range){ (int64_t)(parts[i].start - probe->address),
						     parts[i].size };
	}
}

static void guard_continuation(struct function_finder *finder,
			       const struct found_function *function, bool replaces_return,
			       function_probe_vector *probes)
{
	size_t relatives = 0, callers = 0;

	vector_for_each(other, &finder->found) {
		struct code_range parts[MAX_FUNCTION_PARTS] = { 0 };
		function_probe_vector jumps = { 0 };

		if (!may_continue(other, function) || relatives++ >= MAX_RELATIVES ||
		    (finder->view == VIEW_SPAN && !can_be_timed(finder, other)))
			continue;
		function_find_jumps_to(finder->code, &other->symbol, function->symbol.address,
				       &jumps);
		if (jumps.count && finder->view != VIEW_RETURN)
			probes->items[0].guard.test = GUARD_NOT_LOOPING;
		vector_free(&jumps);
		if (!function_calls(finder->code, &other->symbol, function->symbol.address, parts))
			continue;
		/*
		 * The kernel's return probe fires elsewhere than at the site that a guard counts
		 * from.
		 */
		if (callers++ || replaces_return)
			remark_on_repeats(finder, function);
		else
			skip_calls_from(parts, probes);
	}
}

static struct function_placement place(struct function_finder *finder,
				       const struct found_function *function,
				       function_probe_vector *probes)
{
	struct function_placement placement;
	uint64_t offset;

	if (!elf_file_offset(finder->elf, function->symbol.address, 1, PF_X, &offset))
		return (struct function_placement){ "it is not in the file's code",
						    "name the program, and not its debug file" };
	if (finder->view == VIEW_SPAN)
		return (struct function_placement){ find_entry_and_exits(finder, function, probes),
						    "trace its caller or what it calls" };
	if (finder->view == VIEW_RETURN)
		return place_at_return(finder, function, probes);
	placement = place_at_entry(finder, function, probes);
	if (!placement.problem &&
	    function_loops_to(finder->elf, &function->symbol, probes->items[0].address))
		remark_on(
			finder, function,
			"starts with a loop, and its probe fires at each turn; count its calls with a uretprobe");
	if (!placement.problem)
		add_jumps_to_continuations(finder, function, probes);
	return placement;
}

struct function_placement function_place_probes(struct function_finder *finder,
						const struct found_function *function,
						function_probe_vector *probes)
{
	function_probe_vector own = { 0 };
	const struct function_placement placement = place(finder, function, &own);

	if (placement.problem)
		own.count = 0;
	if (own.count && (function->resolver || function->role == ROLE_PART))
		guard_continuation(finder, function, placement.replaces_return, &own);
	vector_for_each(probe, &own)
		vector_push(probes, *probe);
	vector_free(&own);
	return placement;
}

void function_remark_on_problem(struct function_finder *finder,
				const struct found_function *function,
				struct function_placement placement)
{
	bool is_alone = true;
	char *text;

	for (size_t i = 0; !finder->unsaid_remarks && i < finder->found.count; i++)
		is_alone &= &finder->found.items[i] == function ||
			    strcmp(finder->found.items[i].symbol.name, function->symbol.name) != 0;
	text = string_format("is left out, as %s; %s", placement.problem, placement.next_step);
	if (!is_alone)
		string_replace(
			&text,
			string_format(
				function->resolver
					? "may be missed altogether: the implementation at 0x%" PRIx64
					  " %s"
					: "has several copies, and the one at 0x%" PRIx64 " %s",
				function->symbol.address, text));
	remark_on(finder, function, text);
	free(text);
}
