#include "export/protobuf.h"

#include <ctype.h>

#include "util/text.h"

#define REPLACEMENT_CHARACTER 0xfffd

void proto_text(struct buffer *out, unsigned int field, const char *text, size_t length)
{
	const size_t start = proto_begin(out, field);
	size_t copied = 0;

	for (size_t i = 0; i < length;) {
		uint32_t code_point;
		const size_t size =
			isascii(text[i]) ? 1 : utf8_decode(text + i, length - i, &code_point);

		if (!size) {
			buffer_add(out, text + copied, i - copied);
			utf8_encode(out, REPLACEMENT_CHARACTER);
			copied = i + 1;
		}
		i += size ? size : 1;
	}
	buffer_add(out, text + copied, length - copied);
	wire_prefix_size(out, start);
}
