/* Adds an ELF file's probes to a catalog. */
#pragma once

#include "catalog/catalog.h"
#include "catalog/descriptions.h"
#include "elf/file.h"

struct load_request {
	int fd; /* borrowed */
	const char *path;
	const char *root; /* as in struct elf_file */
	const struct descriptions *descriptions;
	/* Called for each site that is left out, with the reason. */
	void (*warn)(void *context, const char *text);
	void *context;
	bool is_for_listing; /* so it may be for another architecture */
};

/*
 * Gives -ENOTSUP for another architecture's code, which a breakpoint of this one's would corrupt.
 */
int catalog_check_machine(const struct elf_file *file, struct error *error);
/* Sets `*object` to NULL for a file with no probes. A bad site costs only itself. */
int catalog_load(struct catalog *catalog, const struct load_request *request,
		 struct object **object, struct error *error);
