#include "query/plan/span_names.h"

#include "util/hash.h"

struct span_name {
	char *text;
	uint32_t number;
	form_vector forms;
	UT_hash_handle hh;
};

uint32_t span_names_find(struct span_names *names, const char *component, const char *span)
{
	char *text = string_format("%s:%s", component, span);
	struct span_name *found;

	HASH_FIND_STR(names->by_text, text, found);
	if (found) {
		free(text);
		return found->number;
	}
	found = memory_copy(&(struct span_name){ text, names->by_number.count }, sizeof(*found));
	HASH_ADD_KEYPTR(hh, names->by_text, text, strlen(text), found);
	vector_push(&names->by_number, found);
	return found->number;
}

static void add_once(form_vector *forms, const struct span_form *form)
{
	vector_for_each(known, forms) {
		if (*known == form)
			return;
	}
	vector_push(forms, form);
}

static void release_form(struct span_form *form)
{
	vector_free(&form->blocks);
	free(form->signature);
}

static const struct span_form *find_form(struct span_names *names, struct span_form *wanted)
{
	vector_for_each(known, &names->forms) {
		if (strcmp((*known)->signature, wanted->signature) == 0) {
			release_form(wanted);
			return *known;
		}
	}
	wanted->number = names->forms.count;
	vector_push(&names->forms, memory_copy(wanted, sizeof(*wanted)));
	return names->forms.items[wanted->number];
}

const struct span_form *span_names_add_entry(struct span_names *names, uint32_t number,
					     struct span_form wanted)
{
	const struct span_form *form = find_form(names, &wanted);

	add_once(&names->by_number.items[number]->forms, form);
	return form;
}

void span_names_find_closed(const struct span_names *names, struct span_duties *duties)
{
	for (size_t i = 0; !duties->opens && i < duties->names.count; i++) {
		vector_for_each(form, &names->by_number.items[duties->names.items[i]]->forms)
			add_once(&duties->closes, *form);
	}
}

void span_names_free(struct span_names *names)
{
	HASH_CLEAR(hh, names->by_text);
	vector_for_each(name, &names->by_number) {
		vector_free(&(*name)->forms);
		free((*name)->text);
		free(*name);
	}
	vector_for_each(form, &names->forms) {
		release_form((struct span_form *)*form);
		free((void *)*form);
	}
	vector_free(&names->by_number);
	vector_free(&names->forms);
}
