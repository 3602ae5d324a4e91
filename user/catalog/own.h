/* Describes a site from the notes that tracenote.h gave it. */
#pragma once

#include "catalog/catalog.h"
#include "elf/notes.h"

/* Returns NULL or what is wrong, which the caller frees. */
char *own_describe(const struct probe_note *note, struct site_draft *draft);
