/* Parses trigger=tpnid{...}, group{...}, method{...} and slow{...}. */
#pragma once

#include "options/parser.h"

int triggers_parse(const struct option_parser *parser, struct piece value);
