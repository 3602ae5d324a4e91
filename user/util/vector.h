/* A growable array of any type. A zeroed vector is empty. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "util/memory.h"

#define VECTOR(type)             \
	struct {                 \
		type *items;     \
		size_t count;    \
		size_t capacity; \
	}

#define vector_item_size(vector) sizeof(typeof(*(vector)->items))

#define vector_push(vector, ...)                                                             \
	do {                                                                                 \
		if ((vector)->count == (vector)->capacity) {                                 \
			(vector)->capacity = (vector)->capacity * 2 + 4;                     \
			(vector)->items = memory_resize((vector)->items, (vector)->capacity, \
							vector_item_size(vector));           \
		}                                                                            \
		(vector)->items[(vector)->count] = (__VA_ARGS__);                            \
		(vector)->count++;                                                           \
	} while (0)

/* Adds zeroed items until there is one at `index`. */
#define vector_reach(vector, index)                            \
	while (!(vector)->items || (vector)->count <= (index)) \
	vector_push(vector, (typeof(*(vector)->items)){ 0 })

/* These two keep the order of the other items. */
#define vector_insert(vector, index, ...)                                            \
	do {                                                                         \
		typeof(*(vector)->items) inserted_ = (__VA_ARGS__);                  \
		vector_push(vector, inserted_);                                      \
		memmove((vector)->items + (index) + 1, (vector)->items + (index),    \
			((vector)->count - 1 - (index)) * vector_item_size(vector)); \
		(vector)->items[index] = inserted_;                                  \
	} while (0)

#define vector_remove(vector, index)                                                          \
	((vector)->count--, memmove((vector)->items + (index), (vector)->items + (index) + 1, \
				    ((vector)->count - (index)) * vector_item_size(vector)))

#define vector_sort(vector, compare)                                                      \
	do {                                                                              \
		if ((vector)->count)                                                      \
			qsort((vector)->items, (vector)->count, vector_item_size(vector), \
			      compare);                                                   \
	} while (0)

/* `item` points at each item in turn. The body must not add or remove any. */
#define vector_for_each(item, vector)                          \
	for (typeof(*(vector)->items) *item = (vector)->items; \
	     (item) && (item) < (vector)->items + (vector)->count; (item)++)

#define vector_free(vector) (free((vector)->items), memset((vector), 0, sizeof(*(vector))))

typedef VECTOR(char *) string_vector;

static inline void string_vector_free(string_vector *strings)
{
	vector_for_each(string, strings)
		free(*string);
	vector_free(strings);
}

/* The order of two numbers, as a comparison function returns it. */
#define compare_numbers(a, b) (((a) > (b)) - ((a) < (b)))
