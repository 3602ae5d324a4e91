#include "elf/demangle.h"

#include <ctype.h>
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>
#undef ARRAY_SIZE /* libiberty's */

#include "os/cpu_timer.h"
#include "util/memory.h"
#include "util/text.h"
#include "util/units.h"

#define DIGITS "0123456789"
#define MAX_SYMBOL_LENGTH 4096
#define MAX_DEMANGLED_LENGTH 65536
/* A name of this length cannot nest deeply enough to take long. */
#define MAX_UNTIMED_LENGTH 96
#define MAX_CPU_TIME (200 * MILLISECOND)

typedef int demangler(const char *mangled, int options, demangle_callbackref add, void *context);

struct demangling {
	char *text;
	size_t size;
	size_t length;
	jmp_buf too_long;
};

static void add_text(const char *text, size_t length, void *context)
{
	struct demangling *demangling = context;

	if (length > demangling->size - demangling->length)
		longjmp(demangling->too_long, 1);
	memcpy(demangling->text + demangling->length, text, length);
	demangling->length += length;
}

static size_t run_demangler(demangler *run, const char *mangled, int options, char *text,
			    size_t size)
{
	struct demangling demangling = { text, size };

	if (setjmp(demangling.too_long))
		return 0;
	return run(mangled, DMGL_ANSI | options, add_text, &demangling) ? demangling.length : 0;
}

static void jump_out(int number, siginfo_t *signal, void *context)
{
	(void)context;
	if (signal->si_code == SI_TIMER)
		siglongjmp(*(sigjmp_buf *)signal->si_value.sival_ptr, number);
}

/*
 * The C++ demangler neither allocates nor locks, so a signal's handler can jump out of it at any
 * point. A child process, as for DWARF, would be too slow: a round trip costs about twice what a
 * long name does, a library has thousands of them, and some are demangled for each record.
 */
static bool run_in_time(demangler *run, const char *mangled, int options, char *text, size_t *size)
{
	struct cpu_timer timer;
	sigjmp_buf out_of_time;

	if (sigsetjmp(out_of_time, false)) {
		cpu_timer_stop(&timer);
		return false;
	}
	cpu_timer_start(&timer, MAX_CPU_TIME, jump_out, &out_of_time);
	*size = run_demangler(run, mangled, options, text, *size);
	cpu_timer_stop(&timer);
	return true;
}

/*
 * libiberty can take exponential time over a parameter pack while it prints nothing. No compiler
 * makes such a name, and a program that has one can have more, so after the first, no long name is
 * demangled.
 */
static size_t demangle(demangler *run, const char *mangled, int options, char *text, size_t size)
{
	static atomic_bool has_given_up;

	if (run != cplus_demangle_v3_callback || strlen(mangled) <= MAX_UNTIMED_LENGTH)
		return run_demangler(run, mangled, options, text, size);
	if (has_given_up)
		return 0;
	if (run_in_time(run, mangled, options, text, &size))
		return size;
	has_given_up = true;
	return 0;
}

size_t demangle_type(const char *mangled, char *text, size_t size)
{
	/* gcc marks the names of local types with a star. */
	return demangle(cplus_demangle_v3_callback, mangled + (*mangled == '*'),
			DMGL_PARAMS | DMGL_TYPES, text, size);
}

char *demangle_symbol(const char *symbol, bool with_parameters)
{
	const int options = with_parameters ? DMGL_PARAMS : 0;
	char text[MAX_DEMANGLED_LENGTH];
	size_t length = demangle(rust_demangle_callback, symbol, options, text, sizeof(text));

	if (!length)
		length = demangle(cplus_demangle_v3_callback, symbol, options, text, sizeof(text));
	return length ? string_slice(text, length) : string_copy(symbol);
}

/* Where the symbol has this suffix and then a number, or NULL. */
static const char *find_suffix(const char *symbol, const char *suffix)
{
	const char *found = strstr(symbol + (*symbol != '\0'), suffix);

	return found && strspn(found + strlen(suffix), DIGITS) ? found : NULL;
}

enum symbol_role symbol_role(const char *symbol)
{
	if (find_suffix(symbol, ".part."))
		return ROLE_PART;
	return find_suffix(symbol, ".isra.") || find_suffix(symbol, ".constprop.") ||
			       find_suffix(symbol, ".specialized.")
		       ? ROLE_COPY
		       : ROLE_WHOLE;
}

char *symbol_source_name(const char *symbol)
{
	static const char *const suffixes[] = { ".isra.",   ".constprop.", ".specialized.",
						".part.",   ".lto_priv.",  ".llvm.",
						".__uniq.", ".localalias." };
	size_t length = strnlen(symbol, MAX_SYMBOL_LENGTH);

	if (!memchr(symbol, '.', length))
		return string_slice(symbol, length);
	if (text_ends_with(symbol, ".localalias"))
		length = MIN(length, strlen(symbol) - strlen(".localalias"));
	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		const char *found = find_suffix(symbol, suffixes[i]);

		length = found ? MIN(length, (size_t)(found - symbol)) : length;
	}
	return string_slice(symbol, length);
}

char *demangle_function(const char *symbol)
{
	char *plain = symbol_source_name(symbol), text[MAX_FUNCTION_NAME];
	size_t length = 0;

	/* Rust's older names are C++ names too, with a hash at the end. */
	if (text_starts_with(plain, "_R") || text_starts_with(plain, "_ZN"))
		length = demangle(rust_demangle_callback, plain, 0, text, sizeof(text));
	if (!length)
		length = demangle(cplus_demangle_v3_callback, plain, DMGL_PARAMS | DMGL_RET_DROP,
				  text, sizeof(text));
	if (!length)
		length = demangle(cplus_demangle_v3_callback, plain, 0, text, sizeof(text));
	string_replace(&plain, length ? string_slice(text, length)
				      : string_slice(plain, MAX_FUNCTION_NAME));
	return plain;
}

char *function_name_without_arguments(const char *name)
{
	struct buffer out = { 0 };
	size_t depth = 0;

	for (; *name; name++) {
		const char *kept = buffer_string(&out);
		const bool follows_name = out.length && !text_ends_with(kept, "operator") &&
					  (isalnum((unsigned char)kept[out.length - 1]) ||
					   strchr("_:", kept[out.length - 1]));

		if (strchr("<[", *name) && (depth || follows_name)) {
			/* Rust writes f::<T>. */
			out.length -= !depth++ && text_ends_with(kept, "::") ? strlen("::") : 0;
		} else if (depth) {
			depth -= strchr(">]", *name) && name[-1] != '-';
		} else {
			buffer_add_char(&out, *name);
		}
	}
	return buffer_string(&out);
}
