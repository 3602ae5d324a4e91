/* Parses a script, by recursive descent. A failure is in script.source.error. */
#pragma once

#include "query/tree/script.h"

bool script_parse(struct script *script);
/* Parses the text as one probe, for a listing. */
bool script_parse_probe(struct script *script);
