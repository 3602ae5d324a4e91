/* Prints routines. A slot is [OFFSET], and a label is the index of its instruction. */
#include <inttypes.h>
#include <stdio.h>

#include "print.h"

/*
 * In `operands`: t, a, b, c, s, 2, l and m are to, a, b, c, size, second, label and map, and n is a
 * builtin.
 */
static const struct {
	const char *name;
	const char *operands;
} opcodes[] = {
	[OP_ADD] = { "add", "tab" },
	[OP_SUBTRACT] = { "subtract", "tab" },
	[OP_MULTIPLY] = { "multiply", "tab" },
	[OP_DIVIDE] = { "divide", "tab" },
	[OP_REMAINDER] = { "remainder", "tab" },
	[OP_AND] = { "and", "tab" },
	[OP_OR] = { "or", "tab" },
	[OP_XOR] = { "xor", "tab" },
	[OP_SHIFT_LEFT] = { "shift_left", "tab" },
	[OP_SHIFT_RIGHT] = { "shift_right", "tab" },
	[OP_SHIFT_RIGHT_SIGNED] = { "shift_right_signed", "tab" },
	[OP_EQUAL] = { "equal", "tab" },
	[OP_NOT_EQUAL] = { "not_equal", "tab" },
	[OP_LESS] = { "less", "tab" },
	[OP_LESS_SIGNED] = { "less_signed", "tab" },
	[OP_BIT_LENGTH] = { "bit_length", "ta" },
	[OP_MOVE] = { "move", "ta" },
	[OP_COPY] = { "copy", "tas" },
	[OP_ZERO] = { "zero", "ts" },
	[OP_DIFFER] = { "differ", "tabs" },
	[OP_PICK] = { "pick", "tabs" },
	[OP_APPEND] = { "append", "tas2" },
	[OP_LABEL] = { "label", "l" },
	[OP_JUMP] = { "jump", "l" },
	[OP_JUMP_IF] = { "jump_if", "al" },
	[OP_JUMP_UNLESS] = { "jump_unless", "al" },
	[OP_LOOP] = { "loop", "sl" },
	[OP_MAP_LOOP] = { "map_loop", "mtsl" },
	[OP_BREAK] = { "break", "" },
	[OP_PID] = { "pid", "t" },
	[OP_TID] = { "tid", "t" },
	[OP_THREAD] = { "thread", "t" },
	[OP_CLOCK_OFFSET] = { "clock_offset", "ta" },
	[OP_BUILTIN] = { "builtin", "nts" },
	[OP_READ] = { "read", "tabs" },
	[OP_READ_STRING] = { "read_string", "tabs2" },
	[OP_MAP_GET] = { "map_get", "mtas2" },
	[OP_MAP_SET] = { "map_set", "mab2" },
	[OP_MAP_ADD] = { "map_add", "mtabc" },
	[OP_MAP_RAISE] = { "map_raise", "mab" },
	[OP_MAP_DELETE] = { "map_delete", "ma" },
	[OP_SEND] = { "send", "as" },
	[OP_FAULT] = { "fault", "f" },
	[OP_STOP] = { "stop", "as" },
};

static const char *const fault_names[FAULT_COUNT] = {
	[FAULT_CUT] = "cut",
	[FAULT_NEGATIVE] = "negative",
	[FAULT_TURNS] = "turns",
	[FAULT_SPAN_DEPTH] = "span_depth",
	[FAULT_SPAN_ROOM] = "span_room",
	[FAULT_SPAN_BROKEN] = "span_broken",
	[FAULT_SPAN_FORM] = "span_form",
};

static const char *const input_names[INPUT_COUNT] = {
	[INPUT_RETVAL] = "retval_or_stack_pointer",
	[INPUT_SITE] = "site",
	[INPUT_SPAN] = "span",
	[INPUT_TIME] = "time",
	[INPUT_CLOCK] = "clock",
	[INPUT_PROBE] = "probe",
	[INPUT_SPAN_NAME] = "span_name",
	[INPUT_FUNCTION] = "function",
};

static void print_term(struct term term)
{
	const bool is_small = (int64_t)term.number == (int32_t)term.number;

	printf(term.is_slot ? " [%" PRId64 "]"
	       : is_small   ? " %" PRId64
			    : " %#" PRIx64,
	       term.number);
}

static void print_operand(const struct instruction *step, char letter)
{
	switch (letter) {
	case 't':
		print_term(in_slot(step->to));
		break;
	case 's':
		printf(" size=%u", step->size);
		break;
	case '2':
		printf(" status=[%u]", step->second);
		break;
	case 'l':
		printf(" L%u", step->label);
		break;
	case 'm':
		if (step->map->is_hidden)
			printf(" hidden%u", step->map->index);
		else
			printf(" %s", step->map->name);
		break;
	case 'n':
		printf(" %s", step->builtin->name);
		break;
	case 'f':
		printf(" %s", fault_names[step->size]);
		break;
	default:
		print_term(letter == 'a' ? step->a : letter == 'b' ? step->b : step->c);
	}
}

static void print_instruction(const struct instruction *step)
{
	printf("  %s", opcodes[step->opcode].name);
	for (const char *letter = opcodes[step->opcode].operands; *letter; letter++)
		print_operand(step, *letter);
	printf("\n");
}

static void print_routine(const struct routine *routine)
{
	printf(": frame=%u", routine->frame_size);
	for (unsigned int i = 0; i < INPUT_COUNT; i++) {
		if (!routine->inputs[i])
			continue;
		if (input_names[i])
			printf(" %s=", input_names[i]);
		else
			printf(i < INPUT_DECLARED ? " arg%u=" : " declared%u=", i % INPUT_DECLARED);
		printf("[%u]", routine->inputs[i]);
	}
	printf("\n");
	vector_for_each(step, &routine->instructions)
		print_instruction(step);
}

static void print_action(const struct action *action)
{
	printf("%s ", action->builtin->name);
	if (action->format) {
		print_quoted(action->format);
		printf(" ");
	}
	if (action->map)
		printf("%s ", action->map->name);
	if (action->reset)
		printf("then %s ", action->reset == MAP_CLEAR ? "clear" : "zero");
	if (action->arguments->count)
		print_type(action->arguments);
	else
		printf("<>");
	printf(action->literals ? " literals=%#" PRIx64 "\n" : "\n", action->literals);
}

static const char *name_of(const struct probe_site *site)
{
	if (*site->name)
		return site->name;
	return site->site ? site->site->tracepoint->full_name : "the end of a thread";
}

void print_ir(const struct plan *plan)
{
	vector_for_each(site, &plan->sites) {
		struct probe_site *const *first = plan->sites.items;

		while ((*first)->routine != (*site)->routine)
			first++;
		printf("%s", name_of(*site));
		if (first == site)
			print_routine((*site)->routine);
		else
			printf(": as %s\n", name_of(*first));
	}
	vector_for_each(action, &plan->actions) {
		printf("action %td: ", action - plan->actions.items);
		print_action(action);
	}
}
