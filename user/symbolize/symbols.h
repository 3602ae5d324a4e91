/*
 * Names an address of a process, or of the kernel, from symbol tables alone, as usym() and ustack
 * show it.
 */
#pragma once

#include "symbolize/address_spaces.h"

struct symbolized {
	char *name;       /* demangled, or NULL if it is unknown; the caller frees it */
	uint64_t offset;  /* from the function's start */
	const char *path; /* as in struct file_location */
};

struct symbolized symbolize_address(struct address_spaces *address_spaces, pid_t pid, uint64_t time,
				    uint64_t address);
/* The address of one of the kernel's symbols, or 0 if there is none or it is hidden. */
uint64_t symbolize_find_in_kernel(const char *name);
