/*
 * Allocation that cannot fail. Every size is bounded before it gets here, so a failure means that
 * the host is out of memory; the tracer then exits, and the kernel undoes what it attached.
 */
#pragma once

#include <stddef.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

void *memory_zeroed(size_t count, size_t size) __attribute__((returns_nonnull));
void *memory_resize(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
void *memory_copy(const void *memory, size_t size) __attribute__((returns_nonnull));

/* Gives NULL for NULL. */
char *string_copy(const char *text);
char *string_slice(const char *text, size_t length) __attribute__((returns_nonnull));
char *string_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
/* Frees what `slot` held, and takes over `text`. */
void string_replace(char **slot, char *text);
