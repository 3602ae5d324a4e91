#include "capture/packing.h"

char *packing_add_any(const struct packing *packing, const char *body, size_t size, char *end)
{
	const char *text = body + packing->count * sizeof(uint64_t);

	for (size_t i = 0; i < packing->count; i++) {
		if (packing->arguments[i].step == PACK_DOUBLE) {
			end = mempcpy(end, body + i * sizeof(uint64_t), sizeof(double));
		} else if (packing->arguments[i].step == PACK_STRING) {
			const size_t left = body + size - text, length = strnlen(text, left);

			if (length + 2 > left || length > STRING_MAX_LENGTH ||
			    text[length + 1] != STRING_OK)
				return NULL;
			end = mempcpy(varint_store(end, length), text, length);
			text += length + 2;
		} else {
			end = packing_add_integer(packing, body, i, end);
		}
	}
	return end;
}
