/* exit() ends the query, snap() snaps the recorder of the process, and getopt() reads an option. */
#include <strings.h>
#include <unistd.h>

#include "query/check/expression.h"
#include "query/engine/engine.h"
#include "query/ir/expression.h"
#include "query/ir/message.h"
#include "query/parse/expression.h"
#include "util/text.h"

static const struct type *check_exit(struct checker *checker, struct node *call)
{
	if (call->left)
		check_number(checker, call->left);
	return &type_none;
}

static void lower_exit(struct lowering *lowering, const struct node *call, uint32_t to)
{
	const struct term status = call->left ? lower_word(lowering, call->left) : constant(0);

	(void)to;
	ir_add(lowering->ir,
	       (struct instruction){ OP_STOP, .a = status, .size = call->left != NULL });
	lower_leave(lowering);
}

static const struct type *check_snap(struct checker *checker, struct node *call)
{
	if (checker->script->is_replay)
		checker_fail(checker, call,
			     "a trace has no recorder to snap; run this query on the live process");
	return &type_none;
}

static void lower_snap(struct lowering *lowering, const struct node *call, uint32_t to)
{
	(void)to;
	lower_word_message(lowering, (struct action){ call->builtin },
			   (struct instruction){ OP_PID });
}

/* In BEGIN, END and interval the pid is the tracer's own, and the traced process is meant. */
static void perform_snap(struct engine *engine, const struct action *action, const char *values)
{
	const struct follower_scope *scope = &engine->options->scope;
	const pid_t pid = (pid_t)word_at(values);

	(void)action;
	engine_flush(engine);
	engine->options->snap(pid != getpid()  ? pid
			      : scope->command ? scope->command->pid
					       : scope->pid);
}

/*
 * What follows the name in the last such option: nothing, or `=` and a value. NULL if there is
 * none.
 */
static const char *find_option(struct script *script, const char *name)
{
	const char *found = NULL;

	vector_for_each(option, &script->named_options) {
		if (!text_starts_with(option->text, name) ||
		    !strchr("=", option->text[strlen(name)]))
			continue;
		option->is_used = true;
		found = option->text + strlen(name);
	}
	return found;
}

static bool read_option(const char *given, struct node *value)
{
	char *end;

	if (value->named_type == &type_bool) {
		value->number = !*given || !strcasecmp(given, "=true") || !strcmp(given, "=1");
		return value->number || !strcasecmp(given, "=false") || !strcmp(given, "=0");
	}
	if (!*given++)
		return false;
	value->name = given;
	errno = 0;
	value->number = strtoull(given, &end, 0);
	value->is_numeral = *given != '-';
	return value->kind == NODE_STRING || (*given && !*end && !errno);
}

/* It becomes a literal, of the default's type. */
static void parse_getopt(struct parser *parser, struct node *call)
{
	struct node value = { NODE_INTEGER, .named_type = &type_bool };
	const struct node *otherwise;
	const char *given;

	parse_arguments(parser, call);
	otherwise = call->left->next;
	if (otherwise && otherwise->kind == NODE_STRING)
		value = (struct node){ NODE_STRING, .name = otherwise->name };
	else if (otherwise && !words_contain(" true false ", otherwise->name ?: ""))
		value.named_type = NULL;
	if (call->left->kind != NODE_STRING ||
	    (otherwise && value.kind != NODE_STRING &&
	     !node_constant(otherwise, (int64_t *)&value.number)))
		source_fail(
			parser->source, call->at,
			"wrong arguments; write getopt(\"NAME\", DEFAULT), with a string, a number, true or false");
	given = find_option(parser->script, call->left->name);
	if (given && !read_option(given, &value))
		source_fail(parser->source, call->left->at,
			    "--%s%s has no fitting value; write --%s=%s", call->left->name, given,
			    call->left->name,
			    value.named_type            ? "true"
			    : value.kind == NODE_STRING ? "TEXT"
							: "NUMBER");
	*call = value;
}

const struct builtin control_builtins[] = {
	{ "exit", "[STATUS]", 0, 1, .leaves_block = true, .check = check_exit,
	  .lower = lower_exit },
	{ "getopt", "NAME[, DEFAULT[, DESCRIPTION]]", 1, 3, .parse = parse_getopt },
	{ "snap", "", 0, 0, .check = check_snap, .lower = lower_snap, .perform = perform_snap },
	{ 0 },
};
