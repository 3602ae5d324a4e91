/* Numbers the spans that a query uses, and keeps the forms (check/spans.h) of their entries. */
#pragma once

#include "query/check/spans.h"

/* Zeroed, it is empty. */
struct span_names {
	VECTOR(struct span_name *) by_number;
	struct span_name *by_text;
	form_vector forms;
};

/* Returns the span's number, and adds it if it is new. */
uint32_t span_names_find(struct span_names *names, const char *component, const char *span);
/*
 * Notes that an entry of that span has the form `wanted`, whose signature and blocks are taken
 * over. Returns the form that all such entries share.
 */
const struct span_form *span_names_add_entry(struct span_names *names, uint32_t number,
					     struct span_form wanted);
/* Fills in an exit's `closes`, from the entries that are known by now. */
void span_names_find_closed(const struct span_names *names, struct span_duties *duties);
void span_names_free(struct span_names *names);
