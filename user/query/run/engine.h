/*
 * The part of a query that runs in the tracer: the interpreter, the probes that it runs (BEGIN,
 * END, interval, and all of them over a trace), and what is done with each message.
 */
#pragma once

#include "query/probes/plan.h"
#include "query/run/output.h"
#include "query/run/store.h"
#include "template/format.h"

/* Over a trace, a recorded string's address is made up from the place of its argument. */
#define RECORDED_ADDRESS(index) ((UINT64_C(0x7e57) << 32) + ((uint64_t)(index) << 16))

/* What builtins and strings are taken from. */
struct hit {
	uint64_t time;
	uint32_t pid;
	uint32_t tid;
	uint32_t cpu;
	char comm[16];
	const struct value *values;
	size_t value_count;
};

struct engine {
	const struct query_options *options;
	struct plan plan;
	struct store *store;
	struct query_output output;
	uint64_t start_time;
	uint64_t faults[FAULT_COUNT];
	bool is_stopped;
	int status;
	bool lacks_string; /* a string was asked for that the trace has none of */
	uint64_t frame[FRAME_MAX_SIZE / WORD];
};

void engine_init(struct engine *engine, struct script *script, const struct query_options *options);
void engine_free(struct engine *engine);

/* Runs the site's routine. The caller has put the arguments in the frame. */
void engine_interpret(struct engine *engine, const struct probe_site *site, const struct hit *hit);
void engine_take_message(struct engine *engine, const char *message);
void engine_flush(struct engine *engine);

void engine_begin(struct engine *engine, uint64_t time);
/* When the next interval is due, or UINT64_MAX. */
uint64_t engine_next_interval(const struct engine *engine);
/* Runs those that are due by `time`. Live, one that has fallen behind skips the turns it missed. */
void engine_run_intervals(struct engine *engine, uint64_t time);
/* Runs END, prints the maps and reports what was lost. Returns the exit status. */
int engine_end(struct engine *engine, uint64_t time);
