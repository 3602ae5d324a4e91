/* Cuts an option string into pieces that point into it, so that an error can underline one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "util/error.h"

struct piece {
	const char *start; /* NULL once a list is used up */
	size_t length;
};

struct syntax {
	const char *source; /* every piece points into this */
	struct error *error;
};

struct piece piece_of(const char *text);
struct piece piece_trim(struct piece piece);
struct piece piece_after(struct piece piece, size_t count);
/* Ignoring case. */
bool piece_is(struct piece piece, const char *word);
/* Drops `prefix`, in any case, if it is there. */
bool piece_skip(struct piece *piece, const char *prefix);
/* Drops one pair of braces that encloses all of it. */
struct piece piece_unwrap(struct piece piece);
/* The same for braces or parentheses. Returns whether there were any. */
bool piece_take_brackets(struct piece *piece);
/* Cuts off what comes before the first `separator` outside braces. False when nothing is left. */
bool piece_next(struct piece *list, char separator, struct piece *item);
/* Splits at commas. Returns how many fields there are, which may be more than were stored. */
size_t piece_split(struct piece list, struct piece *fields, size_t most);
/* False if it does not fit. */
bool piece_copy(struct piece piece, char *text, size_t size);
bool piece_number(struct piece piece, int64_t minimum, int64_t maximum, int64_t *number);
/* A number and k or m, or with `bare_is_bytes` also a number alone. */
bool piece_size(struct piece text, bool bare_is_bytes, uint64_t *size);

/* Describes an error at `place`, and evaluates to -EINVAL. */
#define syntax_fail(syntax, place, ...) \
	(error_describe((syntax)->error, __VA_ARGS__), syntax_underline(syntax, place), -EINVAL)
void syntax_underline(const struct syntax *syntax, struct piece place);
int syntax_check_braces(const struct syntax *syntax, struct piece text);
