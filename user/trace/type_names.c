#include "trace/type_names.h"

#include "elf/demangle.h"

void value_demangle(struct value *value, char text[STRING_MAX_LENGTH])
{
	const size_t length = demangle_type(value->text, text, STRING_MAX_LENGTH);

	if (length) {
		value->text = text;
		value->length = length;
	}
}
