#include "query/check/variables.h"

static struct variable *find_visible(const struct checker *checker, const struct node *node)
{
	struct variable *variable = checker->instance->block->variables;

	while (variable && (!variable->is_visible || variable->definition->scope != node->scope ||
			    strcmp(variable->definition->name, node->name) != 0))
		variable = variable->next;
	return variable;
}

void variable_assign(struct checker *checker, struct node *node, const struct type *type,
		     bool is_new)
{
	struct block *block = checker->instance->block;
	struct variable *variable = is_new ? NULL : find_visible(checker, node);
	const struct type *merged;

	for (struct variable *old = block->variables; old && !variable; old = old->next)
		variable = old->definition == node ? old : NULL;
	if (!variable) {
		variable = source_allocate(checker->source, 1, sizeof(*variable));
		*variable = (struct variable){ node, type, .next = block->variables };
		block->variables = variable;
	}
	merged = !type || !variable->type ? type ?: variable->type
					  : type_merge(checker->source, variable->type, type);
	if (merged && variable->is_fixed)
		merged = variable->type;
	if (!merged && type)
		checker_fail(checker, node, "%s is %s here but %s before; use a second variable",
			     node->name, type_describe(checker->source, type),
			     type_describe(checker->source, variable->type));
	checker->has_changed_variable |= merged != variable->type;
	variable->is_visible = true;
	node->type = variable->type = merged;
	node->variable = variable;
}

const struct type *variable_read(struct checker *checker, struct node *node)
{
	node->variable = find_visible(checker, node);
	if (!node->variable)
		checker_fail(
			checker, node,
			"%s has no value here; assign it earlier in this block, or use a @map to share it",
			node->name);
	if (!node->variable->type)
		node->variable->type = &type_int64;
	return node->variable->type;
}
