/* Prints a script's tree, a statement to a line, with each expression as (OPERATOR OPERAND...). */
#include <inttypes.h>
#include <stdio.h>

#include "print.h"
#include "util/text.h"

static const char *const node_names[] = {
	[NODE_TUPLE] = "tuple",     [NODE_CHOICE] = "?:",      [NODE_CAST] = "cast",
	[NODE_SIZEOF] = "sizeof",   [NODE_DEREFERENCE] = "at", [NODE_INDEX] = "index",
	[NODE_FIELD] = "field",     [NODE_ASSIGN] = "=",       [NODE_IF] = "if",
	[NODE_UNROLL] = "unroll",   [NODE_WHILE] = "while",    [NODE_FOR_RANGE] = "for-range",
	[NODE_FOR_MAP] = "for-map", [NODE_BREAK] = "break",    [NODE_CONTINUE] = "continue",
	[NODE_RETURN] = "return",   [NODE_LET] = "let",        [NODE_BLOCK] = "braces",
};

static const char *const operator_names[] = {
	[OPERATOR_ADD] = "+",         [OPERATOR_SUBTRACT] = "-",
	[OPERATOR_MULTIPLY] = "*",    [OPERATOR_DIVIDE] = "/",
	[OPERATOR_REMAINDER] = "%",   [OPERATOR_BIT_AND] = "&",
	[OPERATOR_BIT_OR] = "|",      [OPERATOR_BIT_XOR] = "^",
	[OPERATOR_SHIFT_LEFT] = "<<", [OPERATOR_SHIFT_RIGHT] = ">>",
	[OPERATOR_EQUAL] = "==",      [OPERATOR_NOT_EQUAL] = "!=",
	[OPERATOR_LESS] = "<",        [OPERATOR_LESS_OR_EQUAL] = "<=",
	[OPERATOR_GREATER] = ">",     [OPERATOR_GREATER_OR_EQUAL] = ">=",
	[OPERATOR_AND] = "&&",        [OPERATOR_OR] = "||",
	[OPERATOR_NOT] = "!",         [OPERATOR_NEGATE] = "negate",
	[OPERATOR_COMPLEMENT] = "~",
};

static const char *const aggregation_names[] = {
	[AGGREGATION_NONE] = "values", [AGGREGATION_COUNT] = "count",
	[AGGREGATION_SUM] = "sum",     [AGGREGATION_MIN] = "min",
	[AGGREGATION_MAX] = "max",     [AGGREGATION_AVG] = "avg",
	[AGGREGATION_STATS] = "stats", [AGGREGATION_HIST] = "hist",
	[AGGREGATION_LHIST] = "lhist", [AGGREGATION_PERCENTILE] = "percentile",
	[AGGREGATION_LAST] = "last",
};

void print_quoted(const char *text)
{
	struct buffer escaped = { 0 };

	text_escape_string(&escaped, text);
	printf("\"%s\"", buffer_string(&escaped));
	buffer_free(&escaped);
}

void print_type(const struct type *type)
{
	struct source names = { 0 };

	if (type->form == FORM_TUPLE) {
		for (uint32_t i = 0; i < type->count; i++) {
			printf(i ? "," : "<");
			print_type(type->fields[i].type);
		}
		printf(">");
	} else if (type->form == FORM_POINTER || (type->form == FORM_ARRAY && type->element)) {
		print_type(type->element);
		printf(type->form == FORM_POINTER ? "*" : "[%u]", type->count);
	} else {
		printf("%s%s", type_describe(&names, type), type->is_declared ? "!" : "");
		if (type->form != FORM_INTEGER && type->form != FORM_NONE)
			printf("/%u", type->size);
		if (type->style != STACK_PLAIN)
			printf(type->style == STACK_PERF ? "/perf" : "/raw");
	}
	source_free(&names);
}

static void print_head(const struct node *node)
{
	double real;

	switch (node->kind) {
	case NODE_INTEGER:
		printf("%" PRId64, (int64_t)node->number);
		break;
	case NODE_FLOAT:
		memcpy(&real, &node->number, sizeof(real));
		printf("%gf", real);
		break;
	case NODE_STRING:
		print_quoted(node->name);
		break;
	case NODE_DECLARED_ARGUMENT:
		printf("args.%s", node->name);
		break;
	case NODE_MAP:
		printf("%s", node->map->name);
		break;
	case NODE_UNARY:
	case NODE_BINARY:
		printf("%s", operator_names[node->operation]);
		break;
	case NODE_UPDATE:
		printf("%s=%s", operator_names[node->operation],
		       node->gives_old_value ? "after" : "");
		break;
	case NODE_FIELD:
		if (node->name)
			printf(".%s", node->name);
		else
			printf(".%" PRIu64, node->number);
		break;
	default:
		printf("%s", node->name && node->kind != NODE_SIZEOF ? node->name
								     : node_names[node->kind]);
	}
}

static void print_expression(const struct node *node);

static void print_operands(const struct node *first)
{
	for (const struct node *node = first; node; node = node->next) {
		printf(" ");
		print_expression(node);
	}
}

/* After the checker, ":" gives the type, "+" a field's offset and "^" its place in an open span. */
static void print_expression(const struct node *node)
{
	const bool names_type =
		node->named_type && node->kind != NODE_BINARY && node->kind != NODE_INTEGER;
	const bool is_list = node->left || node->right || node->body || names_type;

	printf(is_list ? "(" : "");
	print_head(node);
	if (names_type) {
		printf(" ");
		print_type(node->named_type);
	}
	print_operands(node->condition);
	print_operands(node->body);
	print_operands(node->left);
	print_operands(node->right);
	printf(is_list ? ")" : "");
	if (node->type && node->type->form != FORM_NONE) {
		printf(":");
		print_type(node->type);
	}
	if (node->kind == NODE_FIELD && node->field.type)
		printf("+%u", node->field.offset);
	if (node->field.bit_width)
		printf(".%u.%u", node->field.bit_offset, node->field.bit_width);
	if (node->saved_at)
		printf("^%u", node->saved_at);
}

static void print_statements(const struct node *first, int indent)
{
	for (const struct node *node = first; node; node = node->next) {
		printf("%*s", indent, "");
		if (node->kind == NODE_IF || (node->body && node->kind != NODE_BLOCK)) {
			print_head(node);
			print_operands(node->condition);
			print_operands(node->left);
			print_operands(node->kind == NODE_IF ? NULL : node->right);
		} else {
			print_expression(node);
		}
		printf("\n");
		print_statements(node->kind == NODE_BLOCK ? NULL : node->body, indent + 2);
		if (node->kind == NODE_IF && node->right) {
			printf("%*selse\n", indent, "");
			print_statements(node->right, indent + 2);
		}
	}
}

static void print_block(const struct block *block)
{
	if (block->predicate) {
		printf("  only if");
		print_operands(block->predicate);
		printf("\n");
	}
	print_statements(block->body, 2);
}

static void print_probe(const struct probe *probe)
{
	printf("%s", probe->type->name);
	if (probe->path)
		printf(" path=%s", probe->path);
	if (probe->provider)
		printf(" provider=%s", probe->provider);
	if (probe->name)
		printf(" name=%s", probe->name);
	if (probe->event)
		printf(" event=%" PRIu32, probe->event);
	if (probe->offset)
		printf(" offset=%" PRIu64, probe->offset);
	if (probe->period)
		printf(" period=%" PRIu64, probe->period);
	printf("\n");
}

void print_tree(struct script *script)
{
	for (uint32_t i = 0; i < script->blocks.count; i++) {
		const struct block *block = &script->blocks.items[i];

		vector_for_each(probe, &script->probes) {
			if (probe->block == i)
				print_probe(probe);
		}
		print_block(block);
		printf("%s%s", block->uses_arguments ? "  [uses arguments]\n" : "",
		       block->sends ? "  [sends messages]\n" : "");
	}
	vector_for_each(map, &script->maps)
		printf("map %s: %s, readers=%d%s\n", (*map)->name,
		       aggregation_names[(*map)->aggregation], (*map)->readers,
		       (*map)->is_emptied ? ", emptied" : "");
	printf("%s", script->uses_symbols ? "[uses symbols]\n" : "");
}

static void print_map_types(const struct map *map)
{
	printf("map %s: ", map->name);
	if (!map_is_known(map)) {
		printf("not known yet\n");
		return;
	}
	print_type(map->key);
	printf(" -> %s of ", aggregation_names[map->aggregation]);
	print_type(map->value);
	printf(", %u + %u bytes%s\n", map_key_size(map), map_value_size(map),
	       map->is_guessed ? ", guessed" : "");
}

void print_types(const struct plan *plan)
{
	struct script *script = plan->script;

	vector_for_each(each, &plan->sites) {
		const struct probe_site *site = *each;

		vector_for_each(index, &site->blocks) {
			struct block *block = &script->blocks.items[*index];

			printf("%s\n", site->name);
			check_instance(script, &(struct instance){ block, site->type, site->site });
			print_block(block);
		}
		if (!site->duties.opens)
			continue;
		printf("%s keeps %u bytes\n", site->span_name,
		       spans_lay_out(script, site->duties.opens));
		vector_for_each(index, &site->duties.opens->blocks)
			print_block(&script->blocks.items[*index]);
	}
	vector_for_each(map, &script->maps)
		print_map_types(*map);
}
