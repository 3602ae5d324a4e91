/* Tells the capture program where a site's arguments are. packing.h decodes what it sends back. */
#pragma once

#include <tracenote/wire.h>

#include "catalog/catalog.h"

void site_config_fill(struct site_config *config, const struct site *site);
/* The operand that an argument is read from. It is an unreadable one if the note has too few. */
const struct operand *site_argument_operand(const struct site *site, size_t argument);
