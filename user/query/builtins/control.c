/* exit() ends the query, and snap() snaps the recorder of the process. */
#include <unistd.h>

#include "query/check/expression.h"
#include "query/engine/engine.h"
#include "query/ir/expression.h"
#include "query/ir/message.h"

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

const struct builtin control_builtins[] = {
	{ "exit", "[STATUS]", 0, 1, .leaves_block = true, .check = check_exit,
	  .lower = lower_exit },
	{ "snap", "", 0, 0, .check = check_snap, .lower = lower_snap, .perform = perform_snap },
	{ 0 },
};
