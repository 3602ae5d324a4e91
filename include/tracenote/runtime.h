/* SPDX-License-Identifier: MIT */
/*
 * libtracenote: control tracing from inside the program, and add tracepoints at run time.
 * Link with -ltracenote.
 *
 * A failure is a negative errno; errno itself is left alone. Every function is thread-safe. The
 * library starts no thread, installs no signal handler, and works in a forked child.
 *
 *	-ENOTCONN	no tracer is attached, or it died during the call
 *	-ETIMEDOUT	the tracer is stalled
 *	-EPERM		the tracer has --no-app-control, or the program may not ask for that
 */
#ifndef TRACENOTE_RUNTIME_H
#define TRACENOTE_RUNTIME_H

#include <stddef.h>
#include <stdint.h>
#include <tracenote.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Applies options as -X takes them, all or none, and returns once they are live. -EINVAL if wrong.
 */
int tn_set(const char *options);
/*
 * Saves the recorder's history, and returns once the file is complete. -EAGAIN if done too often.
 */
int tn_snap(void);

/*
 * For every thread: a flag, not a count. These four are remembered for a tracer that comes later.
 */
int tn_suspend(void);
int tn_resume(void);
/* For this thread: a count, and the thread is traced while it is 0 or more. */
int tn_suspend_this(void);
int tn_resume_this(void);

/* Microseconds on CLOCK_MONOTONIC. */
uint64_t tn_micros(void);

/* A template starts with one of these, as in TN_TEMPLATE_ENTRY "open %s". */
#define TN_TEMPLATE_EVENT "0 "
#define TN_TEMPLATE_EXCEPTION "1 "
#define TN_TEMPLATE_ENTRY "2 "
#define TN_TEMPLATE_EXIT "4 "
#define TN_TEMPLATE_EXCEPTION_EXIT "5 "

/*
 * Adds the component `name`, with a tracepoint for each template: name.0, name.1 and so on. Returns
 * a handle, from 1 up, once the rules that match them are live. The name is up to 256 letters,
 * digits, _ and -. Registering it again gives the same handle, or -EEXIST if the templates differ.
 */
int tn_register(const char *name, const char *const *templates, size_t count);

enum tn_type {
	TN_INT32 = 1, /* or any narrower integer, signed or not */
	TN_INT64 = 2,
	TN_DOUBLE = 3,
	TN_STRING = 4,
	TN_POINTER = 5
};

struct tn_value {
	int32_t type; /* enum tn_type */
	union {
		int64_t integer;
		double real;
		const char *string;
		const void *pointer;
	} as;
};

/* -EINVAL for a wrong handle, id, count or type, even while tracing is off. */
int tn_tracev(int handle, int id, const struct tn_value *values, size_t count);

/* int tn_trace(int handle, int id, ...): the same, with up to 12 arguments as for printf. */
/* clang-format off */
#define tn_trace(handle, ...) \
	(__extension__({ \
		struct tn_value tn_i_values[TN_I_COUNT(__VA_ARGS__) + 1]; \
		struct tn_value *const tn_i_end = tn_i_values + TN_I_COUNT(__VA_ARGS__); \
		TN_I_EACH(TN_I_DECLARE, __VA_ARGS__) \
		TN_I_EACH(TN_I_CHECK_KIND, __VA_ARGS__) \
		TN_I_WITH_ARGUMENTS(__VA_ARGS__) ({ \
			TN_I_EACH(TN_I_STORE, __VA_ARGS__) \
			tn_i_end->type = 0; \
			tn_tracev((handle), (TN_I_FIRST(__VA_ARGS__, ~)), tn_i_values, \
				  TN_I_COUNT(__VA_ARGS__)); \
		}); \
	}))

#define TN_I_STORE(n, value) \
	{ \
		const unsigned long long tn_i_word = TN_I_BITS(tn_i_##n); \
		tn_i_end[-(n)].type = TN_I_IS_TEXT(tn_i_##n) ? TN_STRING : \
			(TN_I_KIND(tn_i_##n) & 0xf0) == TN_I_POINTER ? TN_POINTER : \
			(TN_I_KIND(tn_i_##n) & 0xf0) == TN_I_FLOAT ? TN_DOUBLE : \
			(TN_I_KIND(tn_i_##n) & 0x0f) == 8 ? TN_INT64 : TN_INT32; \
		__builtin_memcpy(&tn_i_end[-(n)].as, &tn_i_word, sizeof(tn_i_word)); \
	}

#ifdef __cplusplus
#define TN_I_IS_TEXT(v) \
	(::std::is_same<typename ::tn_i::argument<decltype(v)>::type, const char *>::value)
}
#else
#define TN_I_IS_TEXT(v) \
	_Generic(v, char *: 1, const char *: 1, signed char *: 1, const signed char *: 1, \
		 unsigned char *: 1, const unsigned char *: 1, default: 0)
#endif
/* clang-format on */

#endif
