/* A site's definition in a trace: everything needed to read its records with the program gone. */
#pragma once

#include "records/record.h"

void site_entry_encode(const struct site *site, struct buffer *out);
/* Reads what follows the site's index, and adds the site. Returns NULL if it is damaged. */
const struct site *site_entry_decode(struct cursor *fields, struct catalog *catalog);
