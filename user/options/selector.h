/* Tracepoint specifications, such as all{level2}, shop.1-3 and {shop.check*,!shop{exit}}. */
#pragma once

#include "options/methods.h"
#include "options/syntax.h"

#define SELECTOR_MAX_LENGTH 320

enum function_end {
	END_ENTRY = 1,
	END_EXIT = 2,
	END_BOTH = 3,
};

/* One item of a specification. It holds no pointers, so it can be copied. */
struct selector {
	char text[SELECTOR_MAX_LENGTH + 1];
	/* Parts of the text, each ended by a NUL: the component, the name, and the groups. */
	char parts[SELECTOR_MAX_LENGTH + 3];
	uint16_t name;   /* an offset in `parts`, or 0 for none */
	uint16_t groups; /* likewise; separated by ; */
	bool has_ids;
	uint32_t first_id;
	uint32_t last_id;
	bool ids_reversed;
	int8_t level;    /* -1 for any */
	bool negated;    /* by !, which also inverts the test of the level */
	bool removes;    /* its rule clears bits; then `all` includes the runtimes' probes */
	bool spans_only; /* the name is a span's */
	/* If not 0, the parts are a file, which may be empty, and the name of a function. */
	uint8_t function_ends;
	bool has_arguments; /* the function was followed by () */
	uint32_t users;     /* the rules that share it, if it is on the heap */
};

typedef VECTOR(struct selector) selector_vector;

int selector_parse(const struct syntax *syntax, struct piece item, struct selector *selector);
/* Parses [FILE/]GLOB[()]. `ends` is enum function_end. */
int selector_parse_method(const struct syntax *syntax, struct piece item, unsigned int ends,
			  struct selector *selector);
/* Appends the items of a whole specification. */
int selectors_parse(const struct syntax *syntax, struct piece specification,
		    selector_vector *selectors);

bool selector_matches(const struct selector *selector, const struct tracepoint *tracepoint);
/* For filters: later items win, and a list that starts by removing starts from everything. */
bool selectors_match(const selector_vector *selectors, const struct tracepoint *tracepoint);
/* For one with `function_ends`. It points into the selector. */
struct method_pattern selector_method(const struct selector *selector);
bool selector_names_component(const struct selector *selector);
bool selector_is_everything(const struct selector *selector);

/*
 * Gives -ENOENT if the component is not in the catalog, which may change, and -EINVAL if it is but
 * lacks the id, name or group.
 */
int selector_check(const struct selector *selector, const struct catalog *catalog,
		   struct error *error);
