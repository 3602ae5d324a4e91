/* The type checker. It writes each expression's type into the tree, and works out the maps'. */
#pragma once

#include "catalog/catalog.h"
#include "query/parse/script.h"

/* A block on one kind of site. */
struct instance {
	struct block *block;
	enum probe_kind kind;
	const struct site
		*site; /* NULL unless it is a USDT probe, or a span's entry, that has been found */
};

/*
 * Settles the types of the maps that these use, for good, and checks them all. A failure is in
 * source.error.
 */
bool check_instances(struct script *script, const struct instance *instances, size_t count);
/* Leaves the block's tree typed for this instance, which check_instances has passed. */
void check_instance(struct script *script, const struct instance *instance);

/* The value of a number that needs nothing but the script. */
bool node_constant(const struct node *node, int64_t *value);
/* Whether the value is in the traced process's memory, so that part of it can be read alone. */
bool node_is_in_memory(const struct node *node);
/* Whether a live site passes a float as 4 bytes. Ours pass a double, as a trace does. */
bool site_passes_single(const struct site *site, size_t index);
/* The argument that argN recorded, or NULL. */
const struct argument *site_raw_argument(const struct site *site, uint64_t operand);
