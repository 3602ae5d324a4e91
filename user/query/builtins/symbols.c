/*
 * Places in code: func, symbols, stacks and reg(). A symbol or a stack starts with the pid, or 0.
 */
#include "query/bpf/operands.h"
#include "query/bpf/unwinder.h"
#include "query/check/expression.h"
#include "query/ir/expression.h"
#include "query/parse/expression.h"
#include "util/number.h"

#define MAX_STACK_FRAMES 127

/* A site on a function knows its name. Any other gives its address. */
static const struct type *check_func(struct checker *checker, struct node *node)
{
	if (!(checker->instance->type->traits & (PROBE_ON_FUNCTION | PROBE_HAS_REGISTERS)))
		checker_fail(checker, node, "a %s is in no function; use `probe`, or kstack",
			     checker->instance->type->name);
	if (!probe_type_has(checker->instance->type, PROBE_ON_FUNCTION))
		return &type_symbol;
	checker_need_input(checker, INPUT_FUNCTION);
	return type_new(checker->source, FORM_STRING, NAME_SIZE);
}

static void lower_func(struct lowering *lowering, const struct node *node, uint32_t to)
{
	if (node->type->form != FORM_SYMBOL) {
		ir_convert(lowering->ir, to, node->type, lowering_input(lowering, INPUT_FUNCTION),
			   node->type);
		return;
	}
	ir_add(lowering->ir, (struct instruction){ OP_PID, to });
	ir_add(lowering->ir, (struct instruction){ OP_BUILTIN, to + WORD, .size = WORD,
						   .builtin = node->builtin });
}

static void emit_func(struct emitter *emitter, const struct instruction *step)
{
	if (emitter->sites[0]->has_no_frame)
		emit_return_address(emitter, step->to);
	else
		emit_operand(emitter, operand_in_register(REGISTER_PROGRAM_COUNTER), step->to);
}

static const struct type *check_symbol(struct checker *checker, struct node *call)
{
	check_number(checker, call->left);
	return &type_symbol;
}

static const struct type *check_usym(struct checker *checker, struct node *call)
{
	if (!probe_type_has(checker->instance->type, PROBE_IN_PROCESS) && !checker->script->pid)
		checker_fail(
			checker, call,
			"this probe runs outside any traced process, so the address is in none; name one with -p or -c, or keep usym() in a @map from another probe");
	return check_symbol(checker, call);
}

static void lower_usym(struct lowering *lowering, const struct node *call, uint32_t to)
{
	if (probe_type_has(lowering->type, PROBE_IN_PROCESS))
		ir_add(lowering->ir, (struct instruction){ OP_PID, to });
	else
		ir_move(lowering->ir, to, constant(lowering->script->pid));
	ir_move(lowering->ir, to + WORD, lower_word(lowering, call->left));
}

static void lower_ksym(struct lowering *lowering, const struct node *call, uint32_t to)
{
	ir_move(lowering->ir, to, constant(0));
	ir_move(lowering->ir, to + WORD, lower_word(lowering, call->left));
}

/* It needs no parentheses. `number` becomes the enum stack_style. */
static void parse_stack(struct parser *parser, struct node *call)
{
	call->number = parser->script->stack_style;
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

static void parse_ustack(struct parser *parser, struct node *call)
{
	parser->script->uses_stacks = true;
	parse_stack(parser, call);
}

static void emit_kstack(struct emitter *emitter, const struct instruction *step)
{
	emit_set(emitter->out, step->to, constant(0));
	emit_between(emitter->out, BPF_MOV, R1, CONTEXT);
	emit_address(emitter->out, R2, step->to + WORD);
	emit_term(emitter->out, R3, constant(step->size - WORD));
	emit_term(emitter->out, R4, constant(0));
	emit_call(emitter->out, BPF_FUNC_get_stack);
}

static const struct type *check_stack(struct checker *checker, struct node *call)
{
	const uint32_t frames = call->left
					? check_constant(checker, call->left, 1, MAX_STACK_FRAMES)
					: MAX_STACK_FRAMES;
	struct type *type = type_new(checker->source, FORM_STACK, (1 + frames) * WORD);

	type->style = call->number;
	return type;
}

static void lower_ustack(struct lowering *lowering, const struct node *call, uint32_t to)
{
	static const struct builtin start = { "walk_start", .emit = emit_walk_start },
				    next = { "walk_step", .emit = emit_walk_step };
	struct ir_builder *ir = lowering->ir;
	const uint32_t state = ir_allocate(ir, WALK_WORDS * WORD), size = call->type->size - WORD,
		       end = ir_new_label(ir);

	ir_add(ir, (struct instruction){ OP_PID, to });
	ir_zero(ir, to + WORD, size);
	ir_zero(ir, state, WALK_WORDS * WORD);
	ir_add(ir, (struct instruction){ OP_BUILTIN, .a = in_slot(state), .builtin = &start });
	ir_add(ir, (struct instruction){ OP_LOOP, .size = size / WORD, .label = end });
	ir_add(ir, (struct instruction){ OP_BUILTIN, to + WORD, in_slot(state), .size = size,
					 .builtin = &next });
	ir_break_unless(ir, in_slot(state + WALK_ADDRESS * WORD));
	ir_place(ir, end);
}

/* In the order of struct pt_regs, under bpftrace's names. arm64's are r0 to r30, or x0 to x30. */
static int64_t find_register(const char *name)
{
	static const char *const x86[] = { "r15",   "r14", "r13", "r12",     "bp", "bx",
					   "r11",   "r10", "r9",  "r8",      "ax", "cx",
					   "dx",    "si",  "di",  "orig_ax", "ip", "cs",
					   "flags", "sp",  "ss",  NULL };
	static const char *const arm64[] = { "sp", "pc", "pstate", NULL };
	const bool is_x86 = HOST_MACHINE == EM_X86_64;
	int64_t number = is_x86 ? 0 : REGISTER_ARM64_SP;

	for (const char *const *each = is_x86 ? x86 : arm64; *each; each++, number++) {
		if (strcmp(name, *each) == 0)
			return number;
	}
	return !is_x86 && (*name == 'r' || *name == 'x') &&
			       number_parse(name + 1, 0, REGISTER_ARM64_LAST_GENERAL, &number)
		       ? number
		       : -1;
}

static const struct type *check_reg(struct checker *checker, struct node *call)
{
	const int64_t number =
		call->left->kind == NODE_STRING ? find_register(call->left->name) : -1;

	if (number < 0)
		checker_fail(checker, call->left,
			     "this is not a register's name; write one such as %s",
			     HOST_MACHINE == EM_X86_64 ? "\"ip\", \"sp\", \"ax\" or \"r8\""
						       : "\"pc\", \"sp\" or \"r0\"");
	call->number = number;
	return &type_uint64;
}

static void lower_reg(struct lowering *lowering, const struct node *call, uint32_t to)
{
	ir_add(lowering->ir, (struct instruction){ OP_BUILTIN, to, constant(call->number),
						   .size = WORD, .builtin = call->builtin });
}

static void emit_reg(struct emitter *emitter, const struct instruction *step)
{
	emit_load(emitter->out, R0, CONTEXT, step->a.number * WORD);
	emit_store(emitter->out, step->to, R0);
}

static bool is_sampled(const struct probe_type *type)
{
	return type->program_type == BPF_PROG_TYPE_PERF_EVENT;
}

/* The kernel's code has the addresses with the top bit set. */
static void lower_usermode(struct lowering *lowering, const struct node *node, uint32_t to)
{
	if (!is_sampled(lowering->type)) {
		ir_move(lowering->ir, to,
			constant(!probe_type_has(lowering->type, PROBE_IN_KERNEL)));
		return;
	}
	ir_add(lowering->ir,
	       (struct instruction){
		       OP_BUILTIN, to,
		       constant(find_register(HOST_MACHINE == EM_X86_64 ? "ip" : "pc")),
		       .size = WORD, .builtin = node->builtin });
	ir_add(lowering->ir, (struct instruction){ OP_LESS, to, in_slot(to), constant(SIGN_BIT) });
}

const struct builtin symbol_builtins[] = {
	{ "func", .needs = PROBE_IN_PROCESS, .unrecorded = "the function", .uses_symbols = true,
	  .check = check_func, .lower = lower_func, .emit = emit_func },
	{ "usym", "ADDRESS", 1, 1, .unrecorded = "what an address is called", .uses_symbols = true,
	  .check = check_usym, .lower = lower_usym },
	{ "ustack", "[perf or raw,] [FRAMES]", 0, 1, .needs = PROBE_IN_PROCESS,
	  .unrecorded = "the stack", .uses_symbols = true, .parse = parse_ustack,
	  .check = check_stack, .lower = lower_ustack },
	{ "kstack", "[perf or raw,] [FRAMES]", 0, 1, .needs = PROBE_IN_PROCESS,
	  .unrecorded = "the stack", .parse = parse_stack, .check = check_stack,
	  .emit = emit_kstack },
	{ "ksym", "ADDRESS", 1, 1, .unrecorded = "what an address is called", .check = check_symbol,
	  .lower = lower_ksym },
	{ "reg", "NAME", 1, 1, .needs = PROBE_IN_PROCESS | PROBE_HAS_REGISTERS,
	  .unrecorded = "a register", .check = check_reg, .lower = lower_reg, .emit = emit_reg },
	{ "usermode", .type = &type_uint64, .lower = lower_usermode, .emit = emit_reg },
	{ 0 },
};
