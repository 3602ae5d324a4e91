/* Binds span: probes to the entries and exits of their spans. */
#include "query/probes/plan.h"

/* The names of an exit are told apart by the bits of a word. */
#define MAX_NAMES 63

struct span_name {
	char *name;
	uint32_t number;
	form_vector forms;
	UT_hash_handle hh;
};

static struct span_name *find_name(struct plan *plan, const char *component, const char *span)
{
	char *name = string_format("%s:%s", component, span);
	struct span_name *found;

	HASH_FIND_STR(plan->names_by_text, name, found);
	if (found) {
		free(name);
		return found;
	}
	found = memory_copy(&(struct span_name){ name, plan->span_names.count }, sizeof(*found));
	HASH_ADD_KEYPTR(hh, plan->names_by_text, name, strlen(name), found);
	vector_push(&plan->span_names, found);
	return found;
}

static void add_form(form_vector *forms, const struct span_form *form)
{
	vector_for_each(known, forms) {
		if (*known == form)
			return;
	}
	vector_push(forms, form);
}

/* Takes over `blocks`. */
static const struct span_form *find_form(struct plan *plan, const struct site *site,
					 block_vector *blocks)
{
	struct buffer signature = { 0 };
	struct span_form *form;

	plan_sign_blocks(&signature, plan->script, blocks, site);
	vector_for_each(known, &plan->span_forms) {
		if (strcmp((*known)->signature, buffer_string(&signature)) == 0) {
			buffer_free(&signature);
			vector_free(blocks);
			return *known;
		}
	}
	form = memory_zeroed(1, sizeof(*form));
	*form = (struct span_form){ plan->span_forms.count, buffer_string(&signature), site,
				    *blocks };
	vector_push(&plan->span_forms, form);
	return form;
}

static void bind_span(struct plan *plan, struct probe_site **made, const struct site *site,
		      const bool *in_file, const char *span)
{
	const char *component = site->tracepoint->component;
	const struct probe *first = NULL;
	block_vector blocks = { 0 };
	struct span_name *name;

	vector_for_each(probe, &plan->script->probes) {
		if (probe->kind != PROBE_SPAN || !probe_matches_name(probe, component, span) ||
		    !plan_is_in_file(plan, probe, site, in_file))
			continue;
		first = first ? first : probe;
		probe->match_count += site->type == TYPE_ENTRY;
		probe->has_exit |= site->type != TYPE_ENTRY;
		if (!blocks.count || blocks.items[blocks.count - 1] != probe->block)
			vector_push(&blocks, probe->block);
	}
	if (!first)
		return;
	name = find_name(plan, component, span);
	plan_make_site(plan, made, PROBE_USDT, "");
	(*made)->site = site;
	(*made)->at = (*made)->at.length ? (*made)->at : first->at;
	(*made)->duties.has_stack_pointer = site->has_stack_pointer;
	(*made)->duties.fails = site->type == TYPE_EXCEPTION_EXIT;
	vector_push(&(*made)->duties.names, name->number);
	if (site->type != TYPE_ENTRY) {
		vector_free(&blocks);
		return;
	}
	(*made)->span_name = plan_name_site(first, site, span);
	(*made)->duties.opens = find_form(plan, site, &blocks);
	add_form(&name->forms, (*made)->duties.opens);
}

void plan_bind_spans(struct plan *plan, struct probe_site **made, const struct site *site,
		     const bool *in_file)
{
	const string_vector *spans = &site->tracepoint->spans;
	const size_t most = site->type == TYPE_ENTRY ? 1 : type_is_exit(site->type) ? MAX_NAMES : 0;

	for (size_t i = 0; i < spans->count && i < most; i++)
		bind_span(plan, made, site, in_file, spans->items[i]);
}

void plan_find_closed_forms(const struct plan *plan, struct span_duties *duties)
{
	for (size_t i = 0; !duties->opens && i < duties->names.count; i++) {
		vector_for_each(form, &plan->span_names.items[duties->names.items[i]]->forms)
			add_form(&duties->closes, *form);
	}
}

void plan_sign_duties(struct buffer *out, const struct span_duties *duties)
{
	buffer_printf(out, "\n%zu %d %d %d %d", duties->names.count, duties->has_stack_pointer,
		      duties->fails, duties->forgets,
		      duties->opens ? (int)duties->opens->number : -1);
	for (size_t i = 0; duties->names.count > 1 && i < duties->names.count; i++)
		buffer_printf(out, " n%u", duties->names.items[i]);
	vector_for_each(form, &duties->closes)
		buffer_printf(out, " f%u", (*form)->number);
}

void plan_free_spans(struct plan *plan)
{
	HASH_CLEAR(hh, plan->names_by_text);
	vector_for_each(name, &plan->span_names) {
		vector_free(&(*name)->forms);
		free((*name)->name);
		free(*name);
	}
	vector_for_each(each, &plan->span_forms) {
		struct span_form *form = (struct span_form *)*each;

		vector_free(&form->blocks);
		free(form->signature);
		free(form);
	}
	vector_free(&plan->span_names);
	vector_free(&plan->span_forms);
}
