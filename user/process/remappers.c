#include "process/remappers.h"

#include "util/number.h"
#include "util/text.h"

#define MAX_STRINGS_SIZE (8 * MIB)

/* Reads a /proc file of strings that each end in a NUL. */
static struct buffer read_strings(pid_t thread, const char *name)
{
	struct buffer strings = { 0 };

	process_read_file(thread, name, MAX_STRINGS_SIZE, &strings);
	buffer_add_char(&strings, '\0');
	return strings;
}

static const char *find_variable(const struct buffer *environment, const char *prefix)
{
	for (size_t at = 0; at < environment->length; at += strlen(environment->data + at) + 1) {
		if (text_starts_with(environment->data + at, prefix))
			return environment->data + at + strlen(prefix);
	}
	return "";
}

static bool is_large_pages_flag(const char *word)
{
	return text_starts_with(word, "--use-largepages") ||
	       text_starts_with(word, "--use_largepages");
}

/* The last of Node's flags wins, and those after the script are the script's. */
static bool wants_large_pages(const char *words, size_t size, bool wants)
{
	const char *last = "";

	for (const char *word = words; word < words + size; word += strlen(word) + 1) {
		const char *equals = strchr(word, '=');
		const bool may_be_value = *last == '-' && !strchr(last, '=');
		const char *mode = NULL;

		if (strcmp(word, "--") == 0 || (*word && *word != '-' && !may_be_value))
			break;
		if (equals && is_large_pages_flag(word))
			mode = equals + 1;
		else if (may_be_value && is_large_pages_flag(last))
			mode = word;
		if (mode)
			wants = strcmp(mode, "on") == 0 || strcmp(mode, "silent") == 0;
		last = word;
	}
	return wants;
}

static bool node_moves_code(pid_t thread, const struct buffer *environment)
{
	struct buffer arguments = read_strings(thread, "cmdline");
	const size_t first = strlen(arguments.data) + 1;
	char *options = string_copy(find_variable(environment, "NODE_OPTIONS="));
	const size_t size = strlen(options);
	bool moves;

	for (size_t i = 0; i < size; i++) {
		if (options[i] == ' ')
			options[i] = '\0';
	}
	moves = wants_large_pages(arguments.data + first, arguments.length - first,
				  wants_large_pages(options, size, false));
	free(options);
	buffer_free(&arguments);
	return moves;
}

static bool maps_library(const mapping_vector *mappings, const char *pattern)
{
	vector_for_each(mapping, mappings) {
		if (text_matches(pattern, mapping->path))
			return true;
	}
	return false;
}

struct remapper process_find_remapper(pid_t thread)
{
	struct buffer environment = read_strings(thread, "environ");
	struct remapper found = { 0 };
	mapping_vector mappings = { 0 };

	process_read_mappings(thread, &mappings);
	if (maps_library(&mappings, "*/liblppreload.so*"))
		found = (struct remapper){ "liblppreload.so", true };
	else if (maps_library(&mappings, "*/libhugetlbfs.so*") &&
		 strpbrk(find_variable(&environment, "HUGETLB_ELFMAP="), "Rr"))
		found.cause = "HUGETLB_ELFMAP";
	else if (node_moves_code(thread, &environment))
		found.cause = "--use-largepages";
	mappings_free(&mappings);
	buffer_free(&environment);
	return found;
}
