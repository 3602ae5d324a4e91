/* Statements, blocks and the script as a whole. */
#include "query/parse/parse.h"

#include "query/parse/expression.h"
#include "query/parse/probe.h"
#include "query/parse/type_name.h"

static struct node *parse_statement(struct parser *parser, bool *needs_semicolon);

/* Stops at the closing brace, because what follows a block cannot be read as a token. */
static struct node *parse_statements(struct parser *parser)
{
	struct node *first = NULL, **link = &first;

	parser_expect(parser, "{");
	while (!parser_sees(parser, "}")) {
		bool needs_semicolon = false;

		if (parser_takes(parser, ";"))
			continue;
		if (parser->token.kind == TOKEN_END)
			parser_fail_expecting(parser, "`}`");
		*link = parse_statement(parser, &needs_semicolon);
		link = &(*link)->next;
		if (needs_semicolon && !parser_sees(parser, "}") && !parser_takes(parser, ";"))
			parser_fail_expecting(parser, "`;` or `}`");
	}
	return first;
}

static struct node *parse_body(struct parser *parser)
{
	struct node *first = parse_statements(parser);

	parser_advance(parser);
	return first;
}

static struct node *parse_parenthesised(struct parser *parser)
{
	struct node *node;

	parser_expect(parser, "(");
	node = parse_expression(parser);
	parser_expect(parser, ")");
	return node;
}

static void parse_for(struct parser *parser, struct node *node)
{
	const bool has_parentheses = parser_takes(parser, "(");

	node->condition = parser->token.kind == TOKEN_VARIABLE ? parse_expression(parser) : NULL;
	if (!node->condition || node->condition->kind != NODE_VARIABLE ||
	    !parser_takes(parser, ":"))
		source_fail(parser->source, parser->token.at,
			    "write this loop as `for ($i : 0..10)` or `for ($entry : @map)`");
	node->left = parse_expression(parser);
	node->kind = parser_takes(parser, "..") ? NODE_FOR_RANGE : NODE_FOR_MAP;
	if (node->kind == NODE_FOR_RANGE)
		node->right = parse_expression(parser);
	if (has_parentheses)
		parser_expect(parser, ")");
	node->body = parse_body(parser);
}

static struct node *parse_statement(struct parser *parser, bool *needs_semicolon)
{
	const struct location start = parser->token.at;
	struct node node = { .kind = NODE_IF }, *made = NULL;

	parser_descend(parser);
	if (parser_takes(parser, "if")) {
		node.condition = parse_parenthesised(parser);
		node.body = parse_body(parser);
		if (parser_takes(parser, "else"))
			node.right = parser_sees(parser, "if")
					     ? parse_statement(parser, needs_semicolon)
					     : parse_body(parser);
	} else if (parser_takes(parser, "while")) {
		node = (struct node){ NODE_WHILE, .condition = parse_parenthesised(parser) };
		node.body = parse_body(parser);
	} else if (parser_takes(parser, "unroll")) {
		node = (struct node){ NODE_UNROLL, .left = parse_parenthesised(parser) };
		node.body = parse_body(parser);
	} else if (parser_takes(parser, "for")) {
		parse_for(parser, &node);
	} else {
		*needs_semicolon = true;
		if (parser_takes(parser, "break"))
			node.kind = NODE_BREAK;
		else if (parser_takes(parser, "continue"))
			node.kind = NODE_CONTINUE;
		else if (parser_takes(parser, "return"))
			node.kind = NODE_RETURN;
		else
			made = parse_simple_statement(parser);
	}
	parser->nesting--;
	return made ? made : parser_make_node(parser, start, node);
}

static uint32_t parse_block(struct parser *parser, uint32_t offset)
{
	struct script *script = parser->script;
	const size_t first = script->probes.count;

	parser->is_in_end = true;
	for (bool has_more = true; has_more;) {
		offset = parse_probe(script, lexer_skip_blanks(parser->source, offset));
		parser->is_in_end &= probe_type_has(
			script->probes.items[script->probes.count - 1].type, PROBE_AT_END);
		parser->token = lexer_read(parser->source, offset, false);
		has_more = parser_sees(parser, ",");
		offset = location_end(parser->token.at);
	}
	parser->block = (struct block){ script->probes.items[first].at };
	if (script->blocks.count == QUERY_MAX_BLOCKS)
		source_fail(parser->source, parser->block.at,
			    "a script can have %d blocks; use wildcards or lists of probes",
			    QUERY_MAX_BLOCKS);
	if (parser_takes(parser, "/")) {
		parser->is_in_predicate = true;
		parser->block.predicate = parse_expression(parser);
		parser->is_in_predicate = false;
		parser_expect(parser, "/");
	}
	parser->block.body = parse_statements(parser);
	vector_push(&script->blocks, parser->block);
	return location_end(parser->token.at);
}

/* One of the two maps of check/spans.h. */
static struct map *add_span_map(struct script *script, struct location at)
{
	struct map *map = script_add_map(script, "the open spans", at);

	map->is_assigned = map->is_hidden = true;
	return map;
}

static void parse_script(void *context)
{
	struct parser *parser = context;
	struct source *source = parser->source;
	uint32_t offset = 0;

	if (strlen(source->text) > QUERY_MAX_SOURCE)
		source_fail(source, (struct location){ 0 },
			    "the script is over %d KiB; split it into several",
			    QUERY_MAX_SOURCE / 1024);
	while (source->text[offset = lexer_skip_blanks(source, offset)]) {
		const uint32_t after = parse_definition(parser, offset);

		offset = after > offset ? after : parse_block(parser, offset);
	}
	if (!parser->script->blocks.count)
		source_fail(source, (struct location){ 0 },
			    "the script has no probes; try 'usdt:* { @[probe] = count(); }'");
	vector_for_each(map, &parser->script->maps) {
		if (!(*map)->is_assigned)
			source_fail(source, (*map)->first_use,
				    "nothing is ever stored in %s; check its spelling",
				    (*map)->name);
	}
	vector_for_each(probe, &parser->script->probes) {
		if (!probe_type_has(probe->type, PROBE_ON_SPAN) || parser->script->open_spans)
			continue;
		parser->script->span_stacks = add_span_map(parser->script, probe->at);
		parser->script->open_spans = add_span_map(parser->script, probe->at);
	}
}

static void parse_lone_probe(void *context)
{
	struct parser *parser = context;

	parse_probe(parser->script, 0);
	vector_push(&parser->script->blocks, (struct block){ 0 });
}

static bool run_parser(struct script *script, void (*step)(void *context))
{
	struct parser parser = { script, &script->source };
	const bool is_parsed = source_try(&script->source, step, &parser);

	vector_free(&parser.structs);
	vector_free(&parser.constants);
	return is_parsed;
}

bool script_parse(struct script *script)
{
	return run_parser(script, parse_script);
}

bool script_parse_probe(struct script *script)
{
	return run_parser(script, parse_lone_probe);
}
