/*
 * The result of the -X options so far (docs/reference/options.md). Selections are kept as rules, in
 * order, so a tracepoint that loads later is treated as if it had been there from the start.
 */
#pragma once

#include <limits.h>
#include <tracenote/wire.h>

#include "options/selector.h"

#define SETTINGS_MAX_RULES 4096
#define TRIGGER_TEXT_SIZE (SELECTOR_MAX_LENGTH + 80) /* with room for its action and counts */
#define SETTINGS_MAX_TEXT 65536

/*
 * A plan is what to do at a tracepoint: enum destination in its low bits, and a bit for each
 * trigger.
 */
#define PLAN_TRIGGER_SHIFT 32
#define PLAN_TRIGGERS (UINT64_MAX << PLAN_TRIGGER_SHIFT)
/* In rules only: the function is listed by methods=, and with (). */
#define PLAN_METHOD (UINT64_C(1) << 31)
#define PLAN_ARGUMENTS (UINT64_C(1) << 30)
/* Likewise, by redact=. `none` leaves it alone. */
#define PLAN_REDACTED (UINT64_C(1) << 29)

struct rule {
	/*
	 * It says whether the bits are set or removed. It is large, so copies of a rule share it.
	 */
	struct selector *selector;
	uint64_t bits;
	uint64_t serial;
};

struct trigger {
	uint64_t serial; /* 0 for a free slot */
	enum trigger_action action;
	uint64_t slower_than;  /* 0 unless it is a slow{} trigger */
	uint8_t function_ends; /* method{} makes a trigger for each */
	int64_t delay;
	int64_t match; /* negative for no limit */
	char text[TRIGGER_TEXT_SIZE];
};

struct output_setting {
	char path[PATH_MAX]; /* empty for none; its % tokens are valid */
	uint64_t size;       /* 0 for no limit */
	unsigned int generations;
};

struct settings {
	VECTOR(struct rule) rules;
	struct trigger triggers[MAX_TRIGGERS];
	uint64_t serial;    /* the last one given to a rule */
	bool has_selection; /* so there is no need for the default one */
	bool indent;
	bool records_callers;
	uint64_t shapes_sql;     /* the serial number of the option that turned it on, or 0 */
	uint64_t wait_threshold; /* 0 if waits are off */
	uint32_t sample_rate;    /* in Hz, or 0 */
	uint64_t thread_buffer_size;
	uint32_t max_string_length;
	uint32_t app_max_string_length; /* a program may not go above what its operator chose */
	uint32_t stack_depth;
	int32_t initial_count; /* a new thread's suspend count */
	struct output_setting output;
	struct output_setting exception_output;
	string_vector accepted; /* the latest options, as they were given */
};

struct settings *settings_new(void);
struct settings *settings_copy(const struct settings *settings);
void settings_free(struct settings *settings);

/* Appends a rule, and drops the earlier ones that it overrides. False if there is no room. */
bool settings_add_rule(struct settings *settings, const struct selector *selector, uint64_t bits);
/* Adds an option's text to `accepted`. */
void settings_remember(struct settings *settings, struct piece option);
/* If nothing is selected, puts all{level5} in front of the rules, for iprint or for maximal. */
void settings_add_default(struct settings *settings, bool prints);

uint64_t settings_plan(const struct settings *settings, const struct tracepoint *tracepoint);
/* Whether any rule sets one of these bits, for tracepoints present or to come. */
bool settings_use(const struct settings *settings, uint64_t bits);
bool settings_name_component(const struct settings *settings);
/* The plan's bits for the triggers that record a stack. */
uint64_t settings_stack_triggers(const struct settings *settings);

/* Whether a rule after serial `since` asks for functions. */
bool settings_name_function(const struct settings *settings, uint64_t since);
/* Whether any could be in that file. */
bool settings_search_file(const struct settings *settings, const char *path);
/* The bits that the rules for functions give it, or 0. */
uint64_t settings_want_function(const struct settings *settings, const char *path,
				const char *name);
bool settings_redact(const struct settings *settings, const struct tracepoint *tracepoint);
bool settings_record_arguments(const struct settings *settings,
			       const struct tracepoint *tracepoint);
/* Whether records can have frames, which the tracer reads debug information for. */
bool settings_record_frames(const struct settings *settings);

/* Appends the output of the `what` option. */
void settings_add_what(const struct settings *settings, struct buffer *out);
/* The accepted options as one string, which the caller frees. */
char *settings_text(const struct settings *settings);
