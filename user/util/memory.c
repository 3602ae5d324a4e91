#include "util/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *checked(void *memory)
{
	if (!memory) {
		fputs("tracenote: out of memory; free some, or if recording, lower --history-max\n",
		      stderr);
		_exit(EXIT_FAILURE);
	}
	return memory;
}

void *memory_zeroed(size_t count, size_t size)
{
	return checked(calloc(count ? count : 1, size));
}

void *memory_resize(void *memory, size_t count, size_t size)
{
	return checked(reallocarray(memory, count ? count : 1, size));
}

void *memory_copy(const void *memory, size_t size)
{
	void *copy = memory_resize(NULL, size, 1);

	return size ? memcpy(copy, memory, size) : copy;
}

char *string_copy(const char *text)
{
	return text ? checked(strdup(text)) : NULL;
}

char *string_slice(const char *text, size_t length)
{
	return checked(strndup(text, length));
}

char *string_format(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	if (vasprintf(&text, format, arguments) < 0)
		text = NULL;
	va_end(arguments);
	return checked(text);
}

void string_replace(char **slot, char *text)
{
	free(*slot);
	*slot = text;
}
