/* What the library's files share. Nothing here is exported. */
#pragma once

#include <stdbool.h>
#include <tracenote/runtime.h>
#include <tracenote/wire.h>

#include "template/template.h"

/* For a mark that has no explicit time. */
#define NO_CLOCK (-1)

/* Sites of the component `tn`, whose first argument is a name. Timed ones end with TN_I_TIME. */
#define NAMED_SITE(type, name, ...)                                                       \
	TN_I_SITE(TN_I_TYPE_##type, TN_I_FLAG_NAMED, TN_I_CHECK_PLAIN, "tn", name, 3, "", \
		  #__VA_ARGS__, __VA_ARGS__)
#define NAMED_SITE_AT(ns, clock, type, name, ...)                                              \
	TN_I_SITE(TN_I_TYPE_##type, TN_I_FLAG_NAMED + TN_I_FLAG_TIMED, TN_I_CHECK_TIMED, "tn", \
		  name, 3, "", #__VA_ARGS__, __VA_ARGS__, TN_I_TIME(ns, clock))

/* control.c */
/* 0 if a tracer is listening, -EPERM if it refuses us, and -ENOTCONN if there is none. */
int tracer_state(void);
void tracer_call(enum runtime_call call, uint64_t first, uint64_t second, uint64_t third);

/* request.c */
int request_make(enum request_kind kind, const char *text, size_t length);

/* object.c */
struct registered_template {
	char *spelling; /* as it was given */
	uint8_t type;
	struct parsed_template parsed;
};

/* Takes the arguments as 64-bit words. */
typedef void probe_function(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
			    uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);

#define PROBE_CODE_SIZE 16

/* One of each for each template. */
struct probe_object {
	const char *code;
	const volatile uint16_t *semaphores;
};

/* Makes an ELF object with a USDT probe for each template, and maps it for good. */
int probe_object_load(const char *name, const struct registered_template *templates, size_t count,
		      struct probe_object *object);
