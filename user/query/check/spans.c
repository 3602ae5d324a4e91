/*
 * Which parts of a span's blocks belong to its entry, and the maps that keep them until its exit.
 */
#include "query/check/spans.h"

#include "elf/operand.h"

/* For an entry in a file that is still to come. */
#define SPARE_STRINGS 3

struct layout {
	uint32_t size;
	VECTOR(const struct node *) saved;
};

static struct map *add_map(struct script *script, struct location at)
{
	struct map *map = source_allocate(&script->source, 1, sizeof(*map));

	*map = (struct map){ script->maps.count, "the open spans", at, .is_assigned = true,
			     .is_hidden = true };
	vector_push(&script->maps, map);
	return map;
}

void spans_add_maps(struct script *script, struct location at)
{
	script->span_stacks = add_map(script, at);
	script->open_spans = add_map(script, at);
}

static void fix_map(struct script *script, struct map *map, uint32_t key_size, uint32_t value_size)
{
	map->key = type_new(&script->source, FORM_ARRAY, key_size);
	map->value = type_new(&script->source, FORM_ARRAY, value_size);
	map->is_fixed = true;
}

void spans_fix_maps(struct script *script, const form_vector *forms, bool expects_more)
{
	uint32_t size = SPAN_WORDS * WORD;

	if (expects_more)
		size += MAX_OPERANDS * WORD + SPARE_STRINGS * (script->string_length + 2 * WORD);
	vector_for_each(form, forms) {
		const uint32_t needed = spans_lay_out(script, *form);

		size = needed > size ? needed : size;
	}
	fix_map(script, script->span_stacks, WORD, STACK_WORDS * WORD);
	fix_map(script, script->open_spans, 2 * WORD, size);
}

static bool is_from_entry(const struct node *node)
{
	return node->kind == NODE_ARGUMENT || node->kind == NODE_DECLARED_ARGUMENT ||
	       (node->kind == NODE_BUILTIN &&
		(node->builtin == BUILTIN_TEXT || node->builtin == BUILTIN_PROBE));
}

/* Whether it needs nothing but arguments and constants. `*has_argument` is set if it has one. */
static bool is_known_at_entry(const struct node *node, bool *has_argument)
{
	const struct node *const children[] = { node->condition, node->left, node->right };

	*has_argument |= is_from_entry(node);
	if (is_from_entry(node) || node->kind <= NODE_STRING || node->kind == NODE_SIZEOF)
		return true;
	if (node->kind == NODE_CALL
		    ? node->function != FUNCTION_STR && node->function != FUNCTION_BUF &&
			      node->function != FUNCTION_UPTR
		    : node->kind < NODE_UNARY || node->kind > NODE_FIELD)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(children); i++) {
		for (const struct node *child = children[i]; child; child = child->next) {
			if (!is_known_at_entry(child, has_argument))
				return false;
		}
	}
	return true;
}

static bool is_bytes(const struct node *node)
{
	return node->type && (node->type->form == FORM_STRING || node->type->form == FORM_BUFFER);
}

static void save(struct layout *layout, struct node *node)
{
	vector_for_each(other, &layout->saved) {
		if (is_from_entry(node) && (*other)->kind == node->kind &&
		    (*other)->number == node->number && (*other)->builtin == node->builtin) {
			node->saved_at = (*other)->saved_at;
			return;
		}
	}
	node->saved_at = layout->size;
	layout->size += type_storage(node->type);
	vector_push(&layout->saved, node);
}

/* Inside a saved string the numbers are saved too, as its address may be what is wanted of it. */
static void lay_out(struct layout *layout, struct node *first, bool is_in_saved)
{
	for (struct node *node = first; node; node = node->next) {
		struct node *const children[] = { node->condition, node->left, node->right,
						  node->body };
		bool has_argument = false;

		node->saved_at = 0;
		if (is_bytes(node)
			    ? !is_in_saved && is_known_at_entry(node, &has_argument) && has_argument
			    : is_from_entry(node))
			save(layout, node);
		for (size_t i = 0; node->kind != NODE_SIZEOF && i < ARRAY_SIZE(children); i++)
			lay_out(layout, children[i], is_in_saved || node->saved_at);
	}
}

uint32_t spans_lay_out(struct script *script, const struct span_form *form)
{
	struct layout layout = { SPAN_WORDS * WORD };

	vector_for_each(index, &form->blocks) {
		struct block *block = &script->blocks.items[*index];

		check_instance(script, &(struct instance){ block, PROBE_SPAN, form->example });
		lay_out(&layout, block->predicate, false);
		lay_out(&layout, block->body, false);
	}
	vector_free(&layout.saved);
	return layout.size;
}
