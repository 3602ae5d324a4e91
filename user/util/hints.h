/* Hints to the compiler, for the few paths that every record takes. */
#pragma once

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE inline __attribute__((always_inline))
/* For a slow path: inlined, it would make the fast path save more registers and use more stack. */
#define NEVER_INLINE __attribute__((noinline))
