#include "options/methods.h"

#include "elf/demangle.h"
#include "util/text.h"

#define MAX_FILE_NAME 255

static void cut_at(char *text, const char *ending)
{
	char *found = strstr(text, ending);

	if (found)
		*found = '\0';
}

static bool is_runtime_library(const char *stem)
{
	static const char *const patterns[] = { "libc",        "libc-*",   "libm",      "libm-*",
						"ld",          "ld-*",     "libdl",     "librt",
						"libpthread*", "libgcc_s", "libstdc++", "libc++*",
						"libtracenote" };

	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++) {
		if (text_matches(patterns[i], stem))
			return true;
	}
	return false;
}

bool method_searches(struct method_pattern pattern, const char *path)
{
	const char *file = pattern.file, *slash = strrchr(path, '/');
	char name[MAX_FILE_NAME + 1];
	bool is_library;

	*(char *)mempcpy(name, slash ? slash + 1 : path,
			 strnlen(slash ? slash + 1 : path, MAX_FILE_NAME)) = '\0';
	cut_at(name, " (deleted)");
	if (*file && text_matches(file, name))
		return true;
	is_library = strstr(name, ".so");
	cut_at(name, ".so");
	if (*file)
		return text_matches(file, name);
	return pattern.includes_runtimes || !strpbrk(pattern.name, "*?") || !is_library ||
	       !is_runtime_library(name);
}

/* Leaves out the parameters and all after them, ABI tags, and a suffix such as .part.0. */
static void make_bare(const char *name, char bare[MAX_FUNCTION_NAME + 1])
{
	const char *end = strrchr(name, ')');
	size_t depth = 0;

	for (; end && end > name && (depth += (*end == ')') - (*end == '(')); end--)
		continue;
	if (!end)
		end = name + strcspn(name, ".");
	for (const char *limit = bare + MAX_FUNCTION_NAME; name < end && bare < limit; name++) {
		if (text_starts_with(name, "[abi:"))
			name += strcspn(name, "]");
		else
			*bare++ = *name;
	}
	*bare = '\0';
}

static bool matches_template(const char *glob, const char *name)
{
	char *plain = strchr(name, '<') ? function_name_without_arguments(name) : NULL;
	const bool matches = plain && text_matches(glob, plain);

	free(plain);
	return matches;
}

static bool matches_name(struct method_pattern pattern, const char *name)
{
	const char *glob = pattern.name;
	char bare[MAX_FUNCTION_NAME + 1];

	if (strchr(name, '@'))
		return strchr(glob, '@') && text_matches(glob, name);
	make_bare(name, bare);
	/*
	 * Parameters count only if the glob has some, or *Cart* would match all that take a Cart.
	 */
	return text_matches(glob, bare) || matches_template(glob, bare) ||
	       (strpbrk(glob, "(.") && text_matches(glob, name));
}

bool method_matches(struct method_pattern pattern, const char *path, const char *name)
{
	return matches_name(pattern, name) && method_searches(pattern, path);
}

bool method_matches_tracepoint(struct method_pattern pattern, const struct tracepoint *tracepoint)
{
	if (!tracepoint->is_function || !matches_name(pattern, tracepoint->spans.items[0]))
		return false;
	vector_for_each(site, &tracepoint->sites) {
		if (method_searches(pattern, (*site)->object->path))
			return true;
	}
	return false;
}
