/* The workload's events, for LTTng-UST, which includes this file several times over. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER bench
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "lttng_provider.h"

#if !defined(LTTNG_PROVIDER_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define LTTNG_PROVIDER_H

#include <lttng/tracepoint.h>

/* clang-format off */
LTTNG_UST_TRACEPOINT_EVENT(bench, integers,
	LTTNG_UST_TP_ARGS(long, first, long, second, long, third),
	LTTNG_UST_TP_FIELDS(
		lttng_ust_field_integer(long, first, first)
		lttng_ust_field_integer(long, second, second)
		lttng_ust_field_integer(long, third, third)))

LTTNG_UST_TRACEPOINT_EVENT(bench, string,
	LTTNG_UST_TP_ARGS(long, first, long, second, const char *, text),
	LTTNG_UST_TP_FIELDS(
		lttng_ust_field_integer(long, first, first)
		lttng_ust_field_integer(long, second, second)
		lttng_ust_field_string(text, text)))
/* clang-format on */

#endif

#include <lttng/tracepoint-event.h>
