/*
 * Describes plain USDT probes, which have no tracenote note, from template files and their names.
 */
#pragma once

#include "catalog/catalog.h"
#include "catalog/descriptions.h"

int site_draft_compare_names(const void *left, const void *right);
/*
 * Fills in the drafts that have no template yet. They must be in name order. Returns the first
 * draft that no template for its name fits, or NULL.
 */
const struct site_draft *plain_describe(site_draft_vector *drafts,
					const struct descriptions *descriptions);
