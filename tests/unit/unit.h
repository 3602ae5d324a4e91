/* What the unit tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "catalog/catalog.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

/* splitmix64, so that a seed gives the same cases everywhere. */
static inline uint64_t random_next(uint64_t *seed)
{
	uint64_t mixed = *seed += 0x9e3779b97f4a7c15;

	mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
	mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
	return mixed ^ (mixed >> 31);
}

static inline size_t random_below(uint64_t *seed, size_t limit)
{
	return random_next(seed) % limit;
}

struct sample_site {
	const char *component;
	const char *name;
	const char *text;
	enum tracepoint_type type;
	uint8_t level;
	const char *groups;
	const char *span;
};

static inline const struct site *add_sample_site(struct catalog *catalog, struct sample_site sample)
{
	struct site_draft draft = { .component = string_copy(sample.component),
				    .name = string_copy(sample.name),
				    .id = -1 };

	if (!catalog->objects.count)
		catalog_add_object(catalog, "/bin/sample", -1);
	assert_null(site_draft_set_template(&draft, string_copy(sample.text)));
	for (size_t i = 0; i < draft.site.parsed.argument_count; i++) {
		draft.site.arguments[i].kind = draft.site.parsed.kinds[i];
		draft.site.arguments[i].name = string_format("arg%zu", i);
	}
	draft.tracepoint.type = sample.type;
	draft.tracepoint.level = sample.level;
	names_add_list(&draft.tracepoint.groups, sample.groups);
	names_add_list(&draft.tracepoint.spans, sample.span);
	return catalog_add_site(catalog, catalog->objects.items[0], &draft);
}
