/* The sites of the component `tn`, whose first argument is a name that is given at run time. */
#pragma once

#include <tracenote/runtime.h>

/* For a mark that has no explicit time. */
#define NO_CLOCK (-1)
#define NAMED_SITE_LEVEL 3

#define NAMED_SITE(type, name, ...)                                                \
	TN_I_SITE(TN_I_TYPE_##type, TN_I_FLAG_NAMED, TN_I_CHECK_PLAIN, "tn", name, \
		  NAMED_SITE_LEVEL, "", #__VA_ARGS__, __VA_ARGS__)
#define NAMED_SITE_AT(ns, clock, type, name, ...)                                              \
	TN_I_SITE(TN_I_TYPE_##type, TN_I_FLAG_NAMED + TN_I_FLAG_TIMED, TN_I_CHECK_TIMED, "tn", \
		  name, NAMED_SITE_LEVEL, "", #__VA_ARGS__, __VA_ARGS__, TN_I_TIME(ns, clock))
