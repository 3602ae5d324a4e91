/* For the few paths that every record takes. */
#pragma once

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE inline __attribute__((always_inline))
/* Keeps a long way's registers and stack out of the short way that falls back on it. */
#define NEVER_INLINE __attribute__((noinline))
