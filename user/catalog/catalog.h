/*
 * What can be traced: objects (ELF files), their sites (probed instructions), and tracepoints (all
 * the sites of one name). It only grows, and an entry never moves once it has been
 * added, nor does a site change, whether it came from a note, a template file or a trace.
 */
#pragma once

#include "elf/operand.h"
#include "template/template.h"
#include "util/error.h"
#include "util/hash.h"
#include "util/vector.h"

#define CATALOG_MAX_SITES 262144
#define CATALOG_MAX_NAME 256
#define DEFAULT_LEVEL 3
#define MAX_LEVEL 9
/* The component of libtracenote's own probes, which nobody selects. */
#define RESERVED_COMPONENT "tracenote"
/* The component of libtracenote's tasks, events, tags, links and counters. */
#define MARKS_COMPONENT "tn"

/* What every output calls the id of a span that is keyed by one. */
#define SPAN_ID_KEY "span_id"

/* Stored in notes and traces. */
enum tracepoint_type {
	TYPE_EVENT = 0,
	TYPE_EXCEPTION = 1,
	TYPE_ENTRY = 2,
	TYPE_EXIT = 4,
	TYPE_EXCEPTION_EXIT = 5,
	TYPE_TAG = 6,
	TYPE_LINK_OUT = 7,
	TYPE_LINK_IN = 8,
	TYPE_COUNTER = 9,
	TYPE_ALLOC = 10,
	/* Between these two, a thread works for a span that is keyed by id. */
	TYPE_SCOPE_ENTRY = 11,
	TYPE_SCOPE_EXIT = 12,
	TYPE_COUNT
};

/* As in JSON and in template files. NULL for a number that is no type. */
const char *type_name(uint64_t type);

static inline bool type_is_exit(enum tracepoint_type type)
{
	return type == TYPE_EXIT || type == TYPE_EXCEPTION_EXIT;
}

static inline bool type_is_entry_or_exit(enum tracepoint_type type)
{
	return type == TYPE_ENTRY || type_is_exit(type);
}

static inline bool type_is_scope(enum tracepoint_type type)
{
	return type == TYPE_SCOPE_ENTRY || type == TYPE_SCOPE_EXIT;
}

/* An entry or an exit, of a span or of a scope. */
static inline bool type_has_span(enum tracepoint_type type)
{
	return type_is_entry_or_exit(type) || type_is_scope(type);
}

static inline bool type_is_exception(enum tracepoint_type type)
{
	return type == TYPE_EXCEPTION || type == TYPE_EXCEPTION_EXIT;
}

struct component {
	char *name;
	uint32_t id_count; /* one more than its highest id */
	UT_hash_handle hh;
};

struct tracepoint {
	uint32_t index; /* in catalog.tracepoints */
	uint32_t id;    /* within its component */
	const char *component;
	const char *name;
	char *full_name; /* component.name */
	enum tracepoint_type type;
	uint8_t level;
	bool is_function; /* a function's entry or exit; its one span is the function's name */
	string_vector groups;
	/* The span that an entry opens or a scope is for, or those that an exit may close. */
	string_vector spans;
	char *link;        /* the name that both ends of a link share, or NULL */
	char *label;       /* the argument that names the span, or NULL */
	char *label_probe; /* or the earlier probe whose first argument does */
	char *needs;       /* a probe of the same component that must be on for this one to fire */
	char *hint;        /* why it may stay silent */
	VECTOR(struct site *) sites;
	UT_hash_handle hh;
};

struct argument {
	char *name; /* its source text */
	uint8_t kind;
	uint8_t operand; /* which of the site's operands it comes from */
	bool follows;    /* the value is in memory, at operand + follow_offset */
	int32_t follow_offset;
	bool demangle;
	bool is_sql;
	char *value_names; /* "0=idle,1=busy", or NULL */
};

/* How to read a counter's values. */
struct counter_track {
	char *unit; /* or NULL */
	int64_t multiplier;
	bool is_incremental;
};

struct site {
	uint32_t index; /* in catalog.sites */
	const struct tracepoint *tracepoint;
	const struct object *object;
	char *text;
	struct parsed_template parsed;
	/* May differ from its tracepoint's: a tag or a counter can share its name with an event. */
	enum tracepoint_type type;
	/*
	 * After the template's arguments come a time in ns and its clock, which is -1 when one of
	 * libtracenote's marks has no explicit time after all.
	 */
	bool is_timed;
	bool has_stack_pointer; /* as its last argument, which its template does not show */
	bool is_keyed; /* it has its span's id there instead; its tracepoint names one span */
	bool is_named; /* its first argument stands for the tracepoint's name */
	uint8_t argument_count;
	struct argument *arguments;
	struct counter_track counter;
	char *file; /* these two may be NULL */
	char *container;
	uint32_t line;

	/* Where it is. A site that came from a trace has none of this. */
	uint64_t address;
	uint64_t offset;
	uint64_t semaphore_offset; /* 0 for none */
	uint64_t semaphore_address;
	bool has_doubled_semaphore; /* its page of the file is mapped twice, writable */
	bool has_doubled_code;      /* it has a semaphore, and the kernel patches it twice */
	bool is_scope_exit; /* it is in a stub, which the function that has the scope calls */
	bool is_fast;       /* it was built with TN_FAST */
	uint8_t operand_count;
	struct operand *operands;
	struct guard *guard; /* for a function's site; any operand after the arguments is its */
	/*
	 * A function can have two sites at one place, called twins: one with its arguments and one
	 * without. Only one of them is on.
	 */
	bool has_twin;
	bool shows_arguments;
	bool has_long_nop; /* a 10-byte nop follows the one at `offset`, and may be probed */
};

/* An object's struct lane_sites (include/tracenote/lane_wire.h). It has none without TN_FAST. */
struct object_lane {
	uint64_t hash;
	uint64_t address;
	VECTOR(const struct site *) sites; /* what each stands for, or NULL */
};

#define UNLOADED_STATE_SIZE 64

struct object {
	const struct catalog *catalog;
	uint32_t index; /* in catalog.objects */
	char *path;
	int fd;                 /* owned; -1 if it came from a trace, or while it is retired */
	uint64_t code_skew;     /* address minus file offset, for its code */
	uint64_t entry_offset;  /* of a program's entry point, or 0 */
	uint64_t runtime_state; /* as in struct notes */
	/* The file's bytes that stand there in turn, until the loader has cleared the .bss. */
	char unloaded_state[2][UNLOADED_STATE_SIZE];
	bool is_library;
	bool is_registered; /* made by tn_register */
	VECTOR(struct site *) sites;
	struct object_lane lane;
};

struct catalog {
	VECTOR(struct object *) objects;
	VECTOR(struct site *) sites;
	VECTOR(struct tracepoint *) tracepoints;
	struct component *components;
	struct tracepoint *by_name;
	size_t longest_name;
	size_t longest_component; /* as in site_component_length */
	/*
	 * Set it before loading. A TN_FAST site is then its recorder's nop, and not its USDT one.
	 */
	bool uses_lanes;
	bool has_32_bit_file;
	bool has_left_out_sites; /* a file had probes that could not be used */
	bool has_stripped_notes; /* a file was built with probes, and has no notes for them */
};

/* A site that is not in a catalog yet, with the fields of its tracepoint. It owns all of them. */
struct site_draft {
	struct site site;
	struct tracepoint tracepoint;
	char *component;
	char *name;
	int64_t id; /* -1 to take the next one */
};

typedef VECTOR(struct site_draft) site_draft_vector;

struct catalog *catalog_new(void);
void catalog_free(struct catalog *catalog);

/* How many bytes are read for an argument that `follows`. */
uint8_t argument_follow_size(const struct argument *argument);
/* The printed length of its component, plus any container in parentheses. */
size_t site_component_length(const struct site *site);

/* Takes over `fd`. */
struct object *catalog_add_object(struct catalog *catalog, const char *path, int fd);
/* Takes over the draft's contents. Its tracepoint is made if this is the first of that name. */
struct site *catalog_add_site(struct catalog *catalog, struct object *object,
			      struct site_draft *draft);

/* Sets the template and makes room for its arguments. Takes over `text`. Returns what is wrong. */
const char *site_draft_set_template(struct site_draft *draft, char *text);
/* Adds the two arguments of an explicit time. False if there is no room for them. */
bool site_draft_add_time(struct site_draft *draft);
/* False if there is no room for it. */
bool site_draft_add_stack_pointer(struct site_draft *draft);
/* Adds the id of its span, from that operand. False if there is no room for it. */
bool site_draft_add_key(struct site_draft *draft, uint8_t operand);
void site_draft_free(struct site_draft *draft);
/* Adds the names in a list such as "net, pay" that are not there yet. */
void names_add_list(string_vector *names, const char *list);
/* Ignoring case. */
bool names_contain(const string_vector *names, const char *name);

const struct tracepoint *catalog_find(const struct catalog *catalog, const char *component,
				      const char *name);
/*
 * Whether `entry` opens that span. `component` is compared by address, so it must be from a
 * tracepoint of the same catalog.
 */
bool tracepoint_opens(const struct tracepoint *entry, const char *component, const char *span);
bool tracepoint_is_reserved(const struct tracepoint *tracepoint);
/* libc, libstdcxx and the like, which `all` leaves out. */
bool component_is_runtime(const char *component);
/* Whether any argument is marked as SQL, and what to say if none is. */
bool catalog_has_sql(const struct catalog *catalog);
#define NO_SQL_TEXT \
	"no argument is known to be SQL, so none is changed; mark one with `sql NAME` in a template file when recording"
/* Whether there is anything that `all` would select. */
bool catalog_has_own_tracepoints(const struct catalog *catalog);

/* From now on, each of the object's sites is probed on its 1-byte nop. */
void catalog_avoid_long_nops(struct catalog *catalog, const struct object *object);

/* The first of its tracepoint's sites that formats arguments as this one does. */
const struct site *site_first_with_template(const struct site *site);
/* What to do about finding no tracepoints: the known cause's next step, or else `otherwise`. */
const char *catalog_advise_on_no_sites(const struct catalog *catalog, const char *otherwise);
