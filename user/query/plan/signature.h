/*
 * A signature is all that the checker and the lowering can see of a site, as text. Sites with the
 * same signature share their code. The caller frees it.
 */
#pragma once

#include "query/ir/probe_site.h"

char *signature_of_site(const struct script *script, const struct probe_site *site);
/* For the blocks of a span, and one of its entries. */
char *signature_of_span(const struct script *script, const block_vector *blocks,
			const struct site *entry);
