#include "query/tree/script.h"

struct map *script_add_map(struct script *script, const char *name, struct location at)
{
	struct map *map = source_allocate(&script->source, 1, sizeof(*map));

	*map = (struct map){ script->maps.count, name, at };
	vector_push(&script->maps, map);
	return map;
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
	source_free(&script->source);
}
