/* A parsed script. The checker fills in the rest, anew for each kind of site that a block is on. */
#pragma once

#include "query/parse/types.h"

#define QUERY_MAX_OWN_MAPS 256
#define QUERY_MAX_MAPS (QUERY_MAX_OWN_MAPS + 2) /* with those for spans */
#define QUERY_MAX_BLOCKS 512

enum node_kind {
	NODE_INTEGER,
	NODE_FLOAT,
	NODE_STRING,
	NODE_BUILTIN,
	NODE_ARGUMENT,          /* argN */
	NODE_DECLARED_ARGUMENT, /* args.name */
	NODE_VARIABLE,
	NODE_MAP,   /* left: the key, or NULL */
	NODE_CALL,  /* left: the first argument */
	NODE_TUPLE, /* left: the first member */
	NODE_UNARY,
	NODE_BINARY,
	NODE_CHOICE, /* condition ? left : right */
	NODE_CAST,
	NODE_SIZEOF,
	NODE_DEREFERENCE,
	NODE_INDEX,
	NODE_FIELD,  /* with no name, member `number` of a tuple */
	NODE_UPDATE, /* left += right, left++ and their kin */
	NODE_ASSIGN,
	NODE_IF,        /* condition, then `body`, else `right` */
	NODE_UNROLL,    /* `left` times */
	NODE_WHILE,     /* condition, `body` */
	NODE_FOR_RANGE, /* for (condition : left..right) */
	NODE_FOR_MAP,   /* for (condition : left) */
	NODE_BREAK,
	NODE_CONTINUE,
	NODE_RETURN,
};

enum operator_kind {
	OPERATOR_ADD,
	OPERATOR_SUBTRACT,
	OPERATOR_MULTIPLY,
	OPERATOR_DIVIDE,
	OPERATOR_REMAINDER,
	OPERATOR_BIT_AND,
	OPERATOR_BIT_OR,
	OPERATOR_BIT_XOR,
	OPERATOR_SHIFT_LEFT,
	OPERATOR_SHIFT_RIGHT,
	OPERATOR_EQUAL,
	OPERATOR_NOT_EQUAL,
	OPERATOR_LESS,
	OPERATOR_LESS_OR_EQUAL,
	OPERATOR_GREATER,
	OPERATOR_GREATER_OR_EQUAL,
	OPERATOR_AND,
	OPERATOR_OR,
	OPERATOR_NOT,
	OPERATOR_NEGATE,
	OPERATOR_COMPLEMENT,
};

static inline bool operator_compares(enum operator_kind operation)
{
	return operation >= OPERATOR_EQUAL && operation <= OPERATOR_GREATER_OR_EQUAL;
}

enum builtin {
	BUILTIN_PID,
	BUILTIN_TID,
	BUILTIN_UID,
	BUILTIN_GID,
	BUILTIN_COMM,
	BUILTIN_CPU,
	BUILTIN_NSECS,
	BUILTIN_ELAPSED,
	BUILTIN_RAND,
	BUILTIN_DURATION,
	BUILTIN_FAILED,
	BUILTIN_PROBE,
	BUILTIN_FUNC,
	BUILTIN_RETVAL,
	BUILTIN_TEXT,
	/* These two have no name in a script. */
	BUILTIN_THREAD,       /* what tells it from any other that is alive */
	BUILTIN_CLOCK_OFFSET, /* how far an INPUT_CLOCK is ahead of nsecs */
};

/* The aggregations come first. FUNCTION_NONE stands for a map of plain values. */
enum function {
	FUNCTION_NONE,
	FUNCTION_COUNT,
	FUNCTION_SUM,
	FUNCTION_MIN,
	FUNCTION_MAX,
	FUNCTION_AVG,
	FUNCTION_STATS,
	FUNCTION_HIST,
	FUNCTION_LHIST,
	FUNCTION_PRINTF,
	FUNCTION_PRINT,
	FUNCTION_TIME,
	FUNCTION_STRFTIME,
	FUNCTION_STR,
	FUNCTION_BUF,
	FUNCTION_STRNCMP,
	FUNCTION_STRCONTAINS,
	FUNCTION_USYM,
	FUNCTION_USTACK,
	FUNCTION_UPTR,
	FUNCTION_EXIT,
	FUNCTION_DELETE,
	FUNCTION_CLEAR,
	FUNCTION_ZERO,
	FUNCTION_HAS_KEY,
	FUNCTION_LEN,
	FUNCTION_SNAP,
};

static inline bool function_sends(enum function function)
{
	return (function >= FUNCTION_PRINTF && function <= FUNCTION_TIME) ||
	       function == FUNCTION_CLEAR || function == FUNCTION_ZERO || function == FUNCTION_SNAP;
}

struct variable {
	const struct node *definition;
	const struct type *type;
	bool is_visible;
	uint32_t slot;
	struct variable *next;
};

#define HIST_BUCKETS 66 /* below 0, 0, and one for each bit */
#define LHIST_MAX_STEPS 1000

/*
 * An entry's value is a count, a sum, or a count for each bucket. For min, max, avg and stats it is
 * two words, of which the second counts the updates.
 */
struct map {
	uint32_t index; /* in script.maps */
	const char *name;
	struct location first_use;
	bool is_assigned;
	bool is_hidden; /* it is not the script's own */
	enum function aggregation;
	bool is_emptied; /* by clear() or zero(), while probes may be firing */
	/* NULL until they are known. With no key it is type_none, and stored as a word of zero. */
	const struct type *key;
	const struct type *value; /* or of what is aggregated */
	int64_t low, high, step;  /* of an lhist */
	int32_t readers; /* mentions that may read an entry, which is all but those known not to */
	bool is_fixed;   /* code depends on its layout */
	bool is_guessed; /* to hold integers, as it was read before anything said */
};

struct node {
	enum node_kind kind;
	struct location at;
	uint32_t depth;
	enum operator_kind operation;
	enum builtin builtin;
	enum function function;
	bool gives_old_value; /* $x++ */
	bool is_parameter;    /* `name` is its text */
	const char *name;
	uint64_t number;
	const struct type *named_type; /* in a cast or a sizeof */
	struct map *map;
	struct node *condition, *left, *right, *body;
	struct node *next; /* argument, member or statement */

	const struct type *type;
	struct variable *variable;
	struct field field;
	uint32_t saved_at; /* in an open span, if it is worked out at the entry; or 0 */
};

enum probe_kind {
	PROBE_USDT,
	PROBE_SPAN, /* its sites are of kind PROBE_USDT */
	PROBE_UPROBE,
	PROBE_URETPROBE,
	PROBE_PROFILE,
	PROBE_INTERVAL,
	PROBE_BEGIN,
	PROBE_END,
	PROBE_THREAD_END, /* not in a script: it forgets open spans */
};

/* The others run in the tracer. */
static inline bool probe_is_in_process(enum probe_kind kind)
{
	return kind <= PROBE_PROFILE;
}

static inline bool probe_is_on_tracepoints(enum probe_kind kind)
{
	return kind <= PROBE_SPAN;
}

struct probe {
	enum probe_kind kind;
	struct location at;
	uint32_t block;
	const char *path; /* these two may be NULL */
	const char *provider;
	const char *name; /* a pattern; for a probe with no sites, what `probe` gives */
	uint64_t offset;  /* into a function, or an address if there is no name */
	uint64_t period;  /* in nanoseconds */
	size_t match_count;
	bool has_exit; /* for a span, whose matches are its entries */
};

/* What a block takes from the site that fired. */
enum input {
	INPUT_RAW = 0,       /* plus N, for argN */
	INPUT_DECLARED = 12, /* plus the argument's place in the template */
	INPUT_RETVAL = 24,
	/* Only a function's span in a trace has this, and that has no retval. */
	INPUT_STACK_POINTER = INPUT_RETVAL,
	INPUT_SITE, /* one more than its index in the catalog, and each input_unreadable_bit */
	INPUT_SPAN, /* the first of its span_duties.names */
	INPUT_TIME,
	INPUT_CLOCK, /* one more than the id of an explicit time's clock, or 0 */
	INPUT_PROBE, /* these three are strings of NAME_SIZE bytes */
	INPUT_SPAN_NAME,
	INPUT_FUNCTION,
	INPUT_COUNT,
};

_Static_assert(INPUT_COUNT <= 32, "a set of inputs is a uint32_t");

#define NAME_SIZE 256

static inline uint64_t input_unreadable_bit(unsigned int input)
{
	return UINT64_C(1) << (32 + input);
}

/* Indexes in script.blocks. */
typedef VECTOR(uint32_t) block_vector;

struct block {
	struct location at;
	struct node *predicate;
	struct node *body;
	bool uses_arguments;
	bool sends; /* messages to the tracer */
	struct variable *variables;
	uint32_t inputs; /* a bit for each */
};

struct script {
	struct source source;
	char *const *parameters;
	size_t parameter_count;
	uint32_t str_size;      /* of what str() gives, with its NUL */
	uint32_t string_length; /* the most that is kept of args.name; a multiple of WORD */
	uint32_t map_keys;
	bool is_replay;

	VECTOR(struct probe) probes;
	VECTOR(struct block) blocks;
	VECTOR(struct map *) maps;
	VECTOR(const char *) time_formats;
	bool uses_symbols;
	struct map *span_stacks; /* these two are NULL without a span: probe */
	struct map *open_spans;
};

/* Fill in all before `probes` first. A failure is in source.error. */
bool script_parse(struct script *script);
/* Parses the text as one probe, for a listing. */
bool script_parse_probe(struct script *script);
void script_free(struct script *script);

static inline bool map_is_known(const struct map *map)
{
	return map->key && map->value;
}

static inline bool map_counts_updates(const struct map *map)
{
	return map->aggregation >= FUNCTION_MIN && map->aggregation <= FUNCTION_STATS;
}

static inline uint32_t map_key_size(const struct map *map)
{
	return map->key->form == FORM_NONE ? WORD : type_storage(map->key);
}

static inline uint32_t map_value_size(const struct map *map)
{
	if (map->aggregation == FUNCTION_NONE)
		return type_storage(map->value);
	if (map->aggregation == FUNCTION_HIST)
		return HIST_BUCKETS * WORD;
	if (map->aggregation == FUNCTION_LHIST)
		return ((map->high - map->low) / map->step + 2) * WORD;
	return map_counts_updates(map) ? 2 * WORD : WORD;
}

/* min and max keep the greatest of their values XOR this, so that an entry can start from zero. */
static inline uint64_t map_extreme_mask(const struct map *map)
{
	const uint64_t sign = type_orders_signed(map->value) ? UINT64_C(1) << 63 : 0;

	return map->aggregation == FUNCTION_MIN ? ~sign : sign;
}
