/* C++ and Rust names as people write them. A short name can expand to gigabytes, so all are cut. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define MAX_FUNCTION_NAME 1024

/* Returns the length of the type's name, or 0 if it makes no sense or does not fit. */
size_t demangle_type(const char *mangled, char *text, size_t size);
/*
 * As in `shop::Cart::add(int, char const*)`, with no return type. A compiler's copy of a whole
 * function, such as add.isra.0, has that function's name. The caller frees it.
 */
char *demangle_function(const char *symbol);
/* As c++filt shows it, or else a copy of the symbol. The caller frees it. */
char *demangle_symbol(const char *symbol, bool with_parameters);
