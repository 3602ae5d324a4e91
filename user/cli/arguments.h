/* Command lines: each command lists its flags in a table, which also makes its help. */
#pragma once

#include "control/message.h"
#include "util/vector.h"

enum flag_type {
	FLAG_SWITCH,   /* bool */
	FLAG_STRING,   /* const char * */
	FLAG_STRINGS,  /* string_vector, whose items are borrowed */
	FLAG_PID,      /* pid_t */
	FLAG_SIZE,     /* uint64_t */
	FLAG_DURATION, /* uint64_t */
};

struct flag {
	const char *name;
	char letter; /* or 0 */
	enum flag_type type;
	void *value;
	const char *placeholder;
	const char *help;
	/*
	 * It came later, so an abbreviation that it shares with just one earlier flag is that
	 * one's.
	 */
	bool yields;
};

struct command_kind {
	const char *name;
	int (*run)(const struct command_kind *kind, int count, char **arguments);
	const char *usage; /* what follows the name */
	const char *summary;
	const char *example;
	bool stops_at_operand; /* the rest is another program's command line */
};

/* The arguments that are not flags. */
struct operands {
	char **items;
	size_t count;
};

/* Prints the help, or what is wrong, and exits if that is all there is to do. */
struct operands arguments_parse(const struct command_kind *kind, const struct flag *flags,
				size_t flag_count, int count, char **arguments);
/* Prints one line that points to the command's help, and returns EXIT_USAGE. */
int usage_error(const struct command_kind *kind, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
/* Prints the error, and returns EXIT_FAILURE. */
int failure(const struct error *error);
/*
 * Writes the text to standard output and empties it. A failure other than a closed pipe is printed.
 */
int output_write(struct buffer *text);
/* The same, but frees it and returns an exit status. */
int output_finish_with(struct buffer *text);
