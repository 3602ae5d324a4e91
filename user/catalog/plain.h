/* Gives plain USDT probes, which carry no template, what our own note would have said. */
#pragma once

#include "catalog/catalog.h"
#include "catalog/descriptions.h"

int atomic_file_compare_names(const void *left, const void *right);
/* Fills in the drafts that have no template yet. They must be in name order. */
void plain_describe(atomic_file_vector *drafts, const struct descriptions *descriptions);
