/*
 * Tracks the code that the traced processes map, which stacks, callers and functions need. It
 * does so from the start, as a crash's stack is unwound when its process has gone.
 */
#pragma once

#include "follow/follower.h"
#include "recorder/functions.h"
#include "store/console.h"

struct code_watch_deps {
	const struct follower_scope *scope;
	struct follower *follower;
	struct address_spaces *address_spaces;
	struct console *console;
};

struct code_watch;

struct code_watch *code_watch_new(const struct code_watch_deps *deps);
void code_watch_free(struct code_watch *watch);

/* Before the follower starts. */
void code_watch_start(const struct code_watch *watch);

/* For the follower's events. The first returns NULL for a file that is not code. */
const struct mapped_file *code_watch_add_file(const struct code_watch *watch, int fd,
					      const char *path, const char *root);
void code_watch_take_mappings(const struct code_watch *watch, pid_t pid, pid_t thread,
			      const mapping_vector *mappings, uint64_t read_at);
void code_watch_replace_memory(const struct code_watch *watch, pid_t pid, pid_t parent,
			       uint64_t time);

/*
 * Adds the functions that the settings name to the catalog, from one file or from every file in
 * use. Even a failure may have added some, and they all need plans.
 */
int code_watch_search_file(struct code_watch *watch, const struct mapped_file *file,
			   const struct settings *settings, struct buffer *warnings,
			   struct error *error);
int code_watch_search_all(struct code_watch *watch, const struct settings *settings,
			  struct buffer *warnings, struct error *error);
/* Warns, once, if a limit on reading symbols or debug information has been reached. */
void code_watch_check_limits(struct code_watch *watch);
