/* Makes USDT probes at run time, for tn_register. */
#pragma once

#include "template/template.h"

struct registered_template {
	char *spelling; /* as it was given */
	uint8_t type;
	struct parsed_template parsed;
};

/* Takes the arguments as 64-bit words. */
typedef void probe_function(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
			    uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);

#define PROBE_CODE_SIZE 16

/* Arrays by template: a stub of PROBE_CODE_SIZE bytes, and a semaphore. */
struct probe_object {
	const char *code;
	const volatile uint16_t *semaphores;
};

/* Makes an ELF object with a USDT probe for each template, and maps it for good. */
int probe_object_load(const char *name, const struct registered_template *templates, size_t count,
		      struct probe_object *object);
