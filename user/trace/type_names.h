/*
 * Demangles a value that is the name of a C++ type. It is apart from record.h so that
 * libtracenote-reader does not need the demangler.
 */
#pragma once

#include "records/record.h"

/* Writes the readable name to `text`, and points `value` at it. Leaves an invalid name as it is. */
void value_demangle(struct value *value, char text[STRING_MAX_LENGTH]);
