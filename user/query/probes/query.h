/* Runs a script over live processes or over a trace (docs/queries.md). */
#pragma once

#include "follow/follower.h"
#include "query/parse/script.h"

struct query_options {
	struct follower_scope scope; /* may be empty */
	const char *trace;
	const struct descriptions *descriptions;
	bool as_json;
	bool is_quiet;
	/* Writes the text and empties it. A failure ends the query. */
	int (*write)(struct buffer *text);
	/* Snaps the recorder of that process. */
	void (*snap)(pid_t pid);
};

static inline bool query_has_processes(const struct query_options *options)
{
	return options->scope.pid || options->scope.exe || options->scope.command;
}

/* These return the status given to exit(), or a negative errno. The script has been parsed. */
int query_run_live(struct script *script, const struct query_options *options, struct error *error);
int query_run_trace(struct script *script, const struct query_options *options,
		    struct error *error);
/* Lists what the script's one probe matches. */
int query_list(struct script *script, const struct query_options *options, struct error *error);
