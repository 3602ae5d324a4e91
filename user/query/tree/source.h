/*
 * A script's text, the memory that is allocated while compiling it, and compile errors. A stage
 * that finds a mistake calls source_fail, which jumps back to the nearest source_try.
 */
#pragma once

#include <setjmp.h>
#include <stdbool.h>

#include "util/error.h"
#include "util/vector.h"

#define QUERY_MAX_SOURCE (128 * 1024)
#define QUERY_MAX_NESTING 200

struct location {
	uint32_t offset;
	uint32_t length;
};

struct source {
	const char *origin; /* names it in errors */
	const char *text;
	VECTOR(void *) allocations;
	jmp_buf *escape;
	struct error error; /* the last failure */
};

/* Zeroed memory, which source_free frees. */
void *source_allocate(struct source *source, size_t count, size_t size)
	__attribute__((returns_nonnull));
/* Has source_free free `memory` too, and returns it. */
void *source_keep(struct source *source, void *memory) __attribute__((returns_nonnull));
void source_free(struct source *source);

/* Returns false if `step` failed. */
bool source_try(struct source *source, void (*step)(void *context), void *context);
_Noreturn void source_fail(struct source *source, struct location at, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* Passes a failure that source_try has caught on to the next source_try out. */
_Noreturn void source_fail_again(const struct source *source);
/* Adds the line, the column and an underline to an error that source_fail did not make. */
void source_locate(const struct source *source, struct location at, struct error *error);

static inline uint32_t location_end(struct location at)
{
	return at.offset + at.length;
}

static inline struct location location_join(struct location first, struct location last)
{
	return (struct location){ first.offset, location_end(last) - first.offset };
}
