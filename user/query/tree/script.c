#include "query/tree/script.h"

#include <linux/btf.h>

/* The kernel allocates every entry at the start, and one of a fine histogram takes up to 15 KiB. */
#define MAX_DEFAULT_MAP_SIZE (16 << 20)

struct map *script_add_map(struct script *script, const char *name, struct location at)
{
	struct map *map = source_allocate(&script->source, 1, sizeof(*map));

	*map = (struct map){ script->maps.count, name, at };
	vector_push(&script->maps, map);
	return map;
}

uint32_t script_map_capacity(const struct script *script, const struct map *map)
{
	const uint32_t fitting = MAX_DEFAULT_MAP_SIZE / map_value_size(map);

	if (map->most_keys)
		return map->most_keys;
	if (map->is_series)
		return script->map_keys + map->interval_count;
	if (!map->key->size)
		return 1;
	return map->bits && !script->keeps_map_keys && fitting < script->map_keys
		       ? fitting
		       : script->map_keys;
}

void type_look_up(struct script *script, const struct type *type)
{
	const struct type *found;

	if (type->form != FORM_STRUCT || type->alignment)
		return;
	found = kernel_btf_find_type(&script->btf, BTF_KIND_STRUCT, type->name)
			?: kernel_btf_find_type(&script->btf, BTF_KIND_UNION, type->name);
	if (found)
		*(struct type *)type = *found;
}

const struct builtin *script_find_builtin(const struct script *script, const char *name)
{
	for (const struct builtin *const *group = script->builtin_groups; *group; group++) {
		for (const struct builtin *builtin = *group; builtin->name; builtin++) {
			if (strcmp(builtin->name, name) == 0)
				return builtin;
		}
	}
	return NULL;
}

bool script_has_probe(const struct script *script, enum probe_trait trait)
{
	vector_for_each(probe, &script->probes) {
		if (probe_type_has(probe->type, trait))
			return true;
	}
	return false;
}

void script_free(struct script *script)
{
	vector_free(&script->probes);
	vector_free(&script->blocks);
	vector_free(&script->maps);
	vector_free(&script->time_formats);
	vector_free(&script->named_options);
	kernel_btf_free(&script->btf);
	source_free(&script->source);
}
