#include "util/number.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "util/memory.h"

#define MAX_DIGITS 19 /* so that strtoull cannot overflow */

struct unit {
	const char *suffix;
	uint64_t factor;
};

bool number_parse(const char *text, int64_t minimum, int64_t maximum, int64_t *number)
{
	const char *digits = text + (*text == '-' || *text == '+');
	char *end;

	if (!isdigit((unsigned char)*digits))
		return false;
	errno = 0;
	*number = strtoll(text, &end, strncasecmp(digits, "0x", 2) == 0 ? 16 : 10);
	return !errno && !*end && *number >= minimum && *number <= maximum;
}

static bool parse_with_unit(const char *text, const struct unit *units, size_t count,
			    uint64_t *value)
{
	const char *fraction = text + strspn(text, "0123456789");
	const char *suffix =
		*fraction == '.' ? fraction + 1 + strspn(fraction + 1, "0123456789") : fraction;

	if (fraction == text || fraction - text > MAX_DIGITS)
		return false;
	for (size_t i = 0; i < count; i++) {
		uint64_t part = 0;

		if (strcasecmp(suffix, units[i].suffix) != 0)
			continue;
		for (const char *digit = suffix - 1; digit > fraction; digit--)
			part = (part + (*digit - '0') * units[i].factor) / 10;
		return !__builtin_mul_overflow(strtoull(text, NULL, 10), units[i].factor, value) &&
		       !__builtin_add_overflow(*value, part, value) && *value <= INT64_MAX;
	}
	return false;
}

bool number_parse_size(const char *text, uint64_t *bytes)
{
	static const struct unit units[] = { { "", 1 }, { "k", KIB }, { "m", MIB }, { "g", GIB } };

	return parse_with_unit(text, units, ARRAY_SIZE(units), bytes);
}

bool number_parse_duration(const char *text, uint64_t *nanoseconds)
{
	static const struct unit units[] = {
		{ "ns", 1 },     { "us", MICROSECOND }, { "ms", MILLISECOND },
		{ "s", SECOND }, { "m", 60 * SECOND },  { "h", 3600 * SECOND },
		{ "d", DAY },
	};

	return parse_with_unit(text, units, ARRAY_SIZE(units), nanoseconds);
}
