/* Places in the process's code: func, usym() and ustack. Each value starts with the pid. */
#include "query/bpf/operands.h"
#include "query/check/expression.h"
#include "query/ir/expression.h"
#include "query/parse/expression.h"

#define MAX_STACK_FRAMES 127

/* A site on a function knows its name. Any other gives its address. */
static const struct type *check_func(struct checker *checker, struct node *node)
{
	(void)node;
	if (!probe_type_has(checker->instance->type, PROBE_ON_FUNCTION))
		return &type_symbol;
	checker_need_input(checker, INPUT_FUNCTION);
	return type_new(checker->source, FORM_STRING, NAME_SIZE);
}

/* The pid, and then the addresses that the builtin's `emit` gives. */
static void lower_addresses(struct lowering *lowering, const struct node *node, uint32_t to)
{
	ir_add(lowering->ir, (struct instruction){ OP_PID, to });
	ir_add(lowering->ir,
	       (struct instruction){ OP_BUILTIN, to + WORD, .size = node->type->size - WORD,
				     .builtin = node->builtin });
}

static void lower_func(struct lowering *lowering, const struct node *node, uint32_t to)
{
	if (node->type->form == FORM_SYMBOL)
		lower_addresses(lowering, node, to);
	else
		ir_convert(lowering->ir, to, node->type, lowering_input(lowering, INPUT_FUNCTION),
			   node->type);
}

static void emit_func(struct emitter *emitter, const struct instruction *step)
{
	if (emitter->sites[0]->has_no_frame)
		emit_return_address(emitter, step->to);
	else
		emit_instruction_pointer(emitter, step->to);
}

static const struct type *check_usym(struct checker *checker, struct node *call)
{
	check_number(checker, call->left);
	return &type_symbol;
}

static void lower_usym(struct lowering *lowering, const struct node *call, uint32_t to)
{
	ir_add(lowering->ir, (struct instruction){ OP_PID, to });
	ir_move(lowering->ir, to + WORD, lower_word(lowering, call->left));
}

/* It needs no parentheses. `number` becomes the enum stack_style. */
static void parse_ustack(struct parser *parser, struct node *call)
{
	if (!parser_takes(parser, "("))
		return;
	if (parser_sees_one_of(parser, " bpftrace perf raw ")) {
		call->number = parser_sees(parser, "perf")  ? STACK_PERF
			       : parser_sees(parser, "raw") ? STACK_RAW
							    : STACK_PLAIN;
		parser_advance(parser);
		parser_takes(parser, ",");
	}
	parse_remaining_arguments(parser, call);
}

static const struct type *check_ustack(struct checker *checker, struct node *call)
{
	const uint32_t frames = call->left
					? check_constant(checker, call->left, 1, MAX_STACK_FRAMES)
					: MAX_STACK_FRAMES;
	struct type *type = type_new(checker->source, FORM_STACK, (1 + frames) * WORD);

	/* Reading it may sleep, and the kernel walks a map under a lock. */
	if (checker->map_loop_depth)
		checker_fail(
			checker, call,
			"the stack cannot be read in a loop over a map; put it in a $variable before the loop");
	type->style = call->number;
	return type;
}

static void emit_ustack(struct emitter *emitter, const struct instruction *step)
{
	emit_between(emitter->out, BPF_MOV, R1, CONTEXT);
	emit_address(emitter->out, R2, step->to);
	emit_term(emitter->out, R3, constant(step->size));
	emit_term(emitter->out, R4, constant(BPF_F_USER_STACK));
	emit_call(emitter->out, BPF_FUNC_get_stack);
	if (emitter->sites[0]->has_no_frame)
		emit_return_address(emitter, step->to);
}

const struct builtin symbol_builtins[] = {
	{ "func", .needs = PROBE_IN_PROCESS, .unrecorded = "the function", .uses_symbols = true,
	  .check = check_func, .lower = lower_func, .emit = emit_func },
	{ "usym", "ADDRESS", 1, 1, .needs = PROBE_IN_PROCESS,
	  .unrecorded = "what an address is called", .uses_symbols = true, .check = check_usym,
	  .lower = lower_usym },
	{ "ustack", "[perf or raw,] [FRAMES]", 0, 1, .needs = PROBE_IN_PROCESS,
	  .unrecorded = "the stack", .uses_symbols = true, .parse = parse_ustack,
	  .check = check_ustack, .lower = lower_addresses, .emit = emit_ustack },
	{ 0 },
};
