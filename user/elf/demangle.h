/* C++ and Rust names as people write them. A short name can expand to gigabytes, so all are cut. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define MAX_FUNCTION_NAME 1024

/* Returns the length of the type's name, or 0 if it makes no sense or does not fit. */
size_t demangle_type(const char *mangled, char *text, size_t size);
/* How a symbol's code stands to the function that the source has. */
enum symbol_role {
	ROLE_WHOLE,
	ROLE_COPY, /* add.isra.0 or add.constprop.0, which may have lost parameters or its result */
	ROLE_PART, /* add.part.0, the rest of a function whose start was split off to be inlined */
};

enum symbol_role symbol_role(const char *symbol);
/* Without the suffixes that compilers give to copies and parts. The caller frees it. */
char *symbol_source_name(const char *symbol);
/*
 * As in `shop::Cart::add(int, char const*)`, with no return type. A copy or a part has its
 * function's name. The caller frees it.
 */
char *demangle_function(const char *symbol);
/* As c++filt shows it, or else a copy of the symbol. The caller frees it. */
char *demangle_symbol(const char *symbol, bool with_parameters);
/* Without its ABI tags and the arguments of templates and generics. The caller frees it. */
char *function_name_without_arguments(const char *name);
