/* Lowers statements and blocks. */
#pragma once

#include "query/ir/lowering.h"

/* The checker must have left the block typed for this site. */
void lower_block(struct lowering *lowering, const struct block *block);
