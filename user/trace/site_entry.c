#include "trace/site_entry.h"

#include "records/entry.h"

/*
 * Only this many of the latest objects are searched, so that a hostile file is still read quickly.
 */
#define OBJECT_SEARCH_DEPTH 256

enum site_flags {
	SITE_TIMED = 1,
	SITE_NAMED = 2,
	SITE_INCREMENTAL = 4,
	SITE_FUNCTION = 8, /* its spans are one name, which may hold commas */
	SITE_STACK_POINTER = 16,
	SITE_KEYED = 32,
};

static void encode_names(const string_vector *names, struct buffer *out)
{
	struct buffer list = { 0 };

	vector_for_each(name, names)
		buffer_printf(&list, "%s%s", list.length ? "," : "", *name);
	wire_add_bytes(out, list.data, list.length);
	buffer_free(&list);
}

static void encode_argument(const struct argument *argument, struct buffer *out)
{
	const size_t start = out->length;

	wire_add_string(out, argument->name);
	wire_add_number(out, argument->kind);
	wire_add_number(out, argument->operand);
	wire_add_number(out, argument->follows);
	wire_add_string(out, argument->value_names);
	if (argument->is_sql)
		wire_add_number(out, true);
	wire_prefix_size(out, start);
}

void site_entry_encode(const struct site *site, struct buffer *out)
{
	const struct tracepoint *tracepoint = site->tracepoint;
	const size_t start = entry_begin(out, ENTRY_SITE);

	wire_add_number(out, site->index);
	wire_add_string(out, tracepoint->component);
	wire_add_string(out, tracepoint->name);
	wire_add_number(out, tracepoint->id);
	wire_add_number(out, site->type);
	wire_add_number(out, tracepoint->level);
	encode_names(&tracepoint->groups, out);
	encode_names(&tracepoint->spans, out);
	wire_add_string(out, tracepoint->label);
	wire_add_string(out, tracepoint->label_probe);
	wire_add_string(out, site->object->path);
	wire_add_string(out, site->container);
	wire_add_string(out, site->file);
	wire_add_number(out, site->line);
	wire_add_string(out, site->text);
	for (size_t i = 0; i < site->parsed.argument_count; i++)
		encode_argument(&site->arguments[i], out);
	wire_add_number(out, (site->is_timed ? SITE_TIMED : 0) | (site->is_named ? SITE_NAMED : 0) |
				     (site->counter.is_incremental ? SITE_INCREMENTAL : 0) |
				     (tracepoint->is_function ? SITE_FUNCTION : 0) |
				     (site->has_stack_pointer ? SITE_STACK_POINTER : 0) |
				     (site->is_keyed ? SITE_KEYED : 0));
	wire_add_string(out, site->counter.unit);
	wire_add_number(out, site->counter.multiplier);
	wire_prefix_size(out, start);
}

static void decode_names(struct cursor *fields, string_vector *names)
{
	char *list = cursor_string(fields);

	names_add_list(names, list);
	free(list);
}

static bool decode_tracepoint(struct cursor *fields, struct site_draft *draft, char **spans)
{
	uint64_t id, type, level;

	draft->component = cursor_string(fields);
	draft->name = cursor_string(fields);
	id = cursor_number(fields);
	type = cursor_number(fields);
	level = cursor_number(fields);
	decode_names(fields, &draft->tracepoint.groups);
	*spans = cursor_string(fields);
	draft->tracepoint.label = cursor_optional_string(fields);
	draft->tracepoint.label_probe = cursor_optional_string(fields);
	if (id > INT32_MAX || !type_name(type) || level > MAX_LEVEL)
		return false;
	draft->id = (int64_t)id;
	draft->tracepoint.type = type;
	draft->tracepoint.level = level;
	return true;
}

static bool decode_argument(struct cursor fields, struct argument *argument)
{
	argument->name = cursor_string(&fields);
	argument->kind = cursor_number(&fields);
	argument->operand = cursor_number(&fields);
	argument->follows = cursor_number(&fields);
	argument->value_names = cursor_optional_string(&fields);
	argument->is_sql = cursor_left(&fields) && cursor_number(&fields) &&
			   kind_class(argument->kind) == CLASS_STRING;
	return !fields.failed && kind_is_valid(argument->kind) &&
	       (!argument->value_names || kind_is_integer(argument->kind));
}

/* The flags and a counter's fields, which format 1.0 does not have. */
static bool decode_flags(struct cursor *fields, struct site_draft *draft)
{
	struct site *site = &draft->site;
	uint64_t flags;

	if (!cursor_left(fields))
		return true;
	flags = cursor_number(fields);
	draft->tracepoint.is_function = flags & SITE_FUNCTION;
	site->is_named = flags & SITE_NAMED;
	site->counter.is_incremental = flags & SITE_INCREMENTAL;
	site->counter.unit = cursor_optional_string(fields);
	site->counter.multiplier = (int64_t)cursor_number(fields);
	if (flags & SITE_KEYED)
		return site_draft_add_key(draft, site->argument_count);
	if ((flags & SITE_STACK_POINTER) && !site_draft_add_stack_pointer(draft))
		return false;
	return !(flags & SITE_TIMED) || site_draft_add_time(draft);
}

static bool decode_site(struct cursor *fields, struct site_draft *draft)
{
	struct site *site = &draft->site;

	site->container = cursor_optional_string(fields);
	site->file = cursor_optional_string(fields);
	site->line = cursor_number(fields);
	if (site_draft_set_template(draft, cursor_string(fields)))
		return false;
	for (size_t i = 0; i < site->parsed.argument_count; i++) {
		if (!decode_argument(cursor_bytes(fields), &site->arguments[i]))
			return false;
		/* Before format 1.4, nothing marked the arguments of the built-in templates. */
		site->arguments[i].is_sql |= strcmp(draft->component, "postgresql") == 0 &&
					     strcmp(site->arguments[i].name, "sql") == 0 &&
					     kind_class(site->arguments[i].kind) == CLASS_STRING;
	}
	return decode_flags(fields, draft) && !fields->failed;
}

static struct object *find_or_add_object(struct catalog *catalog, const char *path)
{
	for (size_t back = 1; back <= catalog->objects.count && back <= OBJECT_SEARCH_DEPTH;
	     back++) {
		struct object *object = catalog->objects.items[catalog->objects.count - back];

		if (strcmp(object->path, path) == 0)
			return object;
	}
	return catalog_add_object(catalog, path, -1);
}

const struct site *site_entry_decode(struct cursor *fields, struct catalog *catalog)
{
	struct site_draft draft = { 0 };
	char *spans = NULL;
	const bool has_tracepoint = decode_tracepoint(fields, &draft, &spans);
	char *path = cursor_string(fields);
	const struct site *site = NULL;

	if (has_tracepoint && decode_site(fields, &draft)) {
		if (draft.tracepoint.is_function)
			vector_push(&draft.tracepoint.spans, string_copy(spans));
		else
			names_add_list(&draft.tracepoint.spans, spans);
		site = catalog_add_site(catalog, find_or_add_object(catalog, path), &draft);
	}
	free(spans);
	site_draft_free(&draft);
	free(path);
	return site;
}
