/* Operators, by precedence climbing, and the operands that are not names. */
#include "query/parse/parser.h"

static const struct {
	const char *text;
	const char *compound;
	uint8_t precedence;
} operators[] = {
	[OPERATOR_ADD] = { "+", "+=", 9 },
	[OPERATOR_SUBTRACT] = { "-", "-=", 9 },
	[OPERATOR_MULTIPLY] = { "*", "*=", 10 },
	[OPERATOR_DIVIDE] = { "/", "/=", 10 },
	[OPERATOR_REMAINDER] = { "%", "%=", 10 },
	[OPERATOR_BIT_AND] = { "&", "&=", 5 },
	[OPERATOR_BIT_OR] = { "|", "|=", 3 },
	[OPERATOR_BIT_XOR] = { "^", "^=", 4 },
	[OPERATOR_SHIFT_LEFT] = { "<<", "<<=", 8 },
	[OPERATOR_SHIFT_RIGHT] = { ">>", ">>=", 8 },
	[OPERATOR_EQUAL] = { "==", NULL, 6 },
	[OPERATOR_NOT_EQUAL] = { "!=", NULL, 6 },
	[OPERATOR_LESS] = { "<", NULL, 7 },
	[OPERATOR_LESS_OR_EQUAL] = { "<=", NULL, 7 },
	[OPERATOR_GREATER] = { ">", NULL, 7 },
	[OPERATOR_GREATER_OR_EQUAL] = { ">=", NULL, 7 },
	[OPERATOR_AND] = { "&&", NULL, 2 },
	[OPERATOR_OR] = { "||", NULL, 1 },
	[OPERATOR_NOT] = { "!" },
	[OPERATOR_NEGATE] = { "-" },
	[OPERATOR_COMPLEMENT] = { "~" },
};

uint32_t parse_list(struct parser *parser, const char *closer, struct node **first)
{
	uint32_t count = 0;

	do {
		*first = parse_expression(parser);
		first = &(*first)->next;
		count++;
	} while (parser_takes(parser, ","));
	parser_expect(parser, closer);
	return count;
}

/* Several members make a tuple, and one stands for itself. */
static struct node *parse_members(struct parser *parser, const char *closer)
{
	const struct location start = parser->previous;
	struct node tuple = { NODE_TUPLE };

	tuple.number = parse_list(parser, closer, &tuple.left);
	return tuple.number == 1 ? tuple.left : parser_make_node(parser, start, tuple);
}

static struct map *find_map(struct parser *parser, const struct token *token)
{
	struct script *script = parser->script;
	struct map *map;

	vector_for_each(known, &script->maps) {
		if (strcmp((*known)->name, token->text) == 0)
			return *known;
	}
	if (script->maps.count == QUERY_MAX_OWN_MAPS)
		source_fail(parser->source, token->at,
			    "a script can have %d maps; merge some, with a key to tell them apart",
			    QUERY_MAX_OWN_MAPS);
	map = source_allocate(parser->source, 1, sizeof(*map));
	*map = (struct map){ script->maps.count, token->text, token->at };
	vector_push(&script->maps, map);
	return map;
}

/* One that is no number is a string, which only str() takes. */
static void read_parameter(const struct script *script, uint64_t position, struct node *node)
{
	char *end;

	if (!position) {
		node->number = script->parameter_count;
		return;
	}
	node->is_parameter = true;
	node->name = position <= script->parameter_count ? script->parameters[position - 1] : "";
	errno = 0;
	node->number = strtoull(node->name, &end, 0);
	if (*end || errno)
		node->kind = NODE_STRING;
}

static struct node *parse_primary(struct parser *parser)
{
	const struct token token = parser->token;
	struct node node = { NODE_INTEGER, .name = token.text, .number = token.number };

	if (token.kind == TOKEN_NAME)
		return parse_named(parser);
	if (token.kind == TOKEN_END || token.kind == TOKEN_SYMBOL)
		parser_fail_expecting(parser, "a value");
	parser_advance(parser);
	if (token.kind == TOKEN_FLOAT) {
		node.kind = NODE_FLOAT;
	} else if (token.kind == TOKEN_STRING) {
		node.kind = NODE_STRING;
	} else if (token.kind == TOKEN_VARIABLE) {
		node.kind = NODE_VARIABLE;
	} else if (token.kind == TOKEN_PARAMETER) {
		read_parameter(parser->script, token.number, &node);
	} else if (token.kind == TOKEN_MAP) {
		node.kind = NODE_MAP;
		node.map = find_map(parser, &token);
		node.map->readers++;
		if (parser_takes(parser, "["))
			node.left = parse_members(parser, "]");
	}
	return parser_make_node(parser, token.at, node);
}

/* What a map holds is settled here, so that it is known before any site is. */
static void note_assignment(struct parser *parser, const struct node *target,
			    enum function aggregation)
{
	struct map *map = target->map;

	if (target->kind == NODE_VARIABLE)
		return;
	if (target->kind != NODE_MAP)
		source_fail(parser->source, target->at,
			    "this cannot be changed; assign to a $variable or a @map");
	if (map->is_assigned && map->aggregation != aggregation)
		source_fail(
			parser->source, target->at,
			"%s already holds another kind of value or aggregation; use a second map",
			map->name);
	map->is_assigned = true;
	map->aggregation = aggregation;
	map->readers -= aggregation != FUNCTION_NONE;
}

static struct node *make_step(struct parser *parser, struct location start, struct node *target,
			      bool is_up, bool gives_old_value)
{
	struct node *one =
		parser_make_node(parser, start, (struct node){ NODE_INTEGER, .number = 1 });

	note_assignment(parser, target, FUNCTION_NONE);
	return parser_make_node(
		parser, start,
		(struct node){ NODE_UPDATE, .left = target, .right = one,
			       .operation = is_up ? OPERATOR_ADD : OPERATOR_SUBTRACT,
			       .gives_old_value = gives_old_value });
}

static struct node *parse_postfix(struct parser *parser, struct location start, struct node *left)
{
	for (;;) {
		struct node node = { NODE_FIELD, .left = left };
		const bool is_up = parser_sees(parser, "++");

		if (parser_takes(parser, "++") || parser_takes(parser, "--")) {
			left = make_step(parser, start, left, is_up, true);
			continue;
		}
		if (parser_takes(parser, "[")) {
			node.kind = NODE_INDEX;
			node.right = parse_expression(parser);
			parser_expect(parser, "]");
		} else if (!parser_takes(parser, ".") && !parser_takes(parser, "->")) {
			return left;
		} else if (parser->token.kind == TOKEN_INTEGER) {
			node.number = parser->token.number;
			parser_advance(parser);
		} else {
			node.name = parser_take_name(parser, "a field's name");
		}
		left = parser_make_node(parser, start, node);
	}
}

static struct node *parse_unary(struct parser *parser);

static struct node *parse_prefixed(struct parser *parser)
{
	const struct location start = parser->token.at;
	const bool is_up = parser_sees(parser, "++");
	struct node node = { NODE_UNARY };

	if (parser_takes(parser, "++") || parser_takes(parser, "--"))
		return make_step(parser, start, parse_unary(parser), is_up, false);
	if (parser_takes(parser, "(")) {
		if (!parser_sees_type(parser))
			return parse_postfix(parser, start, parse_members(parser, ")"));
		node = (struct node){ NODE_CAST, .named_type = parse_type(parser) };
		parser_expect(parser, ")");
	} else if (parser_takes(parser, "*")) {
		node.kind = NODE_DEREFERENCE;
	} else {
		node.operation = OPERATOR_NOT;
		while (!parser_takes(parser, operators[node.operation].text)) {
			if (node.operation++ == OPERATOR_COMPLEMENT)
				return parse_postfix(parser, start, parse_primary(parser));
		}
	}
	node.left = parse_unary(parser);
	return parser_make_node(parser, start, node);
}

static struct node *parse_unary(struct parser *parser)
{
	struct node *node;

	parser_descend(parser);
	node = parse_prefixed(parser);
	parser->nesting--;
	return node;
}

static bool ends_predicate(struct parser *parser)
{
	return parser->is_in_predicate && parser_sees(parser, "/") &&
	       strchr("{", parser->source->text[lexer_skip_blanks(parser->source,
								  parser->token.at.offset + 1)]);
}

static struct node *parse_binary(struct parser *parser, unsigned int least_precedence)
{
	const struct location start = parser->token.at;
	struct node *left = parse_unary(parser);

	while (!ends_predicate(parser)) {
		struct node node = { NODE_BINARY, .left = left };

		while (node.operation <= OPERATOR_OR &&
		       !parser_sees(parser, operators[node.operation].text))
			node.operation++;
		if (operators[node.operation].precedence < least_precedence)
			break;
		parser_advance(parser);
		node.right = parse_binary(parser, operators[node.operation].precedence + 1);
		left = parser_make_node(parser, start, node);
	}
	return left;
}

struct node *parse_expression(struct parser *parser)
{
	const struct location start = parser->token.at;
	struct node choice = { NODE_CHOICE, .condition = parse_binary(parser, 1) };

	if (!parser_takes(parser, "?"))
		return choice.condition;
	parser_descend(parser);
	choice.left = parse_expression(parser);
	parser_expect(parser, ":");
	choice.right = parse_expression(parser);
	parser->nesting--;
	return parser_make_node(parser, start, choice);
}

struct node *parse_simple_statement(struct parser *parser)
{
	const struct location start = parser->token.at;
	struct node node = { NODE_ASSIGN, .left = parse_expression(parser) };

	if (!parser_takes(parser, "=")) {
		node.kind = NODE_UPDATE;
		while (!parser_takes(parser, operators[node.operation].compound)) {
			if (node.operation++ == OPERATOR_SHIFT_RIGHT)
				return node.left;
		}
	}
	node.right = parse_expression(parser);
	note_assignment(parser, node.left,
			node.kind == NODE_ASSIGN && node.right->function <= FUNCTION_LHIST
				? node.right->function
				: FUNCTION_NONE);
	return parser_make_node(parser, start, node);
}
