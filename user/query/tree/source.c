#include "query/tree/source.h"

#include <stdarg.h>
#include <stdio.h>

void *source_keep(struct source *source, void *memory)
{
	vector_push(&source->allocations, memory);
	return memory;
}

void *source_allocate(struct source *source, size_t count, size_t size)
{
	return source_keep(source, memory_zeroed(count ? count : 1, size));
}

void source_free(struct source *source)
{
	vector_for_each(memory, &source->allocations)
		free(*memory);
	vector_free(&source->allocations);
}

bool source_try(struct source *source, void (*step)(void *context), void *context)
{
	jmp_buf *const outer = source->escape;
	jmp_buf escape;

	source->escape = &escape;
	if (setjmp(escape)) {
		source->escape = outer;
		return false;
	}
	step(context);
	source->escape = outer;
	return true;
}

void source_locate(const struct source *source, struct location at, struct error *error)
{
	unsigned int line = 1, column = 1;

	/* The built-in macros follow the script's NUL. */
	if (at.offset > strlen(source->text))
		at = (struct location){ 0 };
	for (uint32_t i = 0; i < at.offset; i++) {
		line += source->text[i] == '\n';
		column = source->text[i] == '\n' ? 1 : column + ((source->text[i] & 0xc0) != 0x80);
	}
	error_prefix(error, "%s:%u:%u: ", source->origin, line, column);
	error_underline(error, source->text, at.offset, at.length);
}

void source_fail(struct source *source, struct location at, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(source->error.text, sizeof(source->error.text), format, arguments);
	va_end(arguments);
	source_locate(source, at, &source->error);
	source_fail_again(source);
}

void source_fail_again(const struct source *source)
{
	longjmp(*source->escape, 1);
}
