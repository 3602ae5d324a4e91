/* The lines of C's preprocessor that may stand between a script's blocks. */
#pragma once

#include "query/parse/parser.h"

/* Starts at the `#`. Returns the offset at which the script goes on. */
uint32_t parse_directive(struct parser *parser);
