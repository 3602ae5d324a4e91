/*
 * A parsed script. The checker then adds types to it, anew for each kind of site that a block is
 * on.
 */
#pragma once

#include <sys/types.h>

#include "query/tree/btf.h"
#include "query/tree/builtin.h"
#include "query/tree/input.h"
#include "query/tree/probe_type.h"

#define QUERY_MAX_OWN_MAPS 256
#define QUERY_MAX_MAPS (QUERY_MAX_OWN_MAPS + 3) /* with those for spans */
#define QUERY_MAX_BLOCKS 512
#define QUERY_MAX_STRING_LENGTH 1024

/* What is done about a probe that matches nothing. */
enum missing_probes {
	MISSING_WARN_IN_LIST = 0, /* an error, unless another probe of its block matches */
	MISSING_ERROR,
	MISSING_WARN,
	MISSING_IGNORE,
};

struct probe {
	const struct probe_type *type;
	struct location at;
	uint32_t block;   /* its index in script.blocks */
	const char *path; /* or NULL */
	/* Of USDT probes; a kernel tracepoint's category or a module; or NULL. */
	const char *provider;
	const char *name;     /* a pattern; or for a probe with a single site, what `probe` gives */
	uint64_t offset;      /* into a function, or an address if there is no name */
	uint32_t event;       /* a PERF_COUNT_SW_ number */
	uint64_t period;      /* in nanoseconds, or in events */
	size_t match_count;   /* sites; for a span, its entries */
	size_t avoided_count; /* functions of the kernel that are unsafe to probe */
	bool has_exit;        /* for a span: an exit has been found */
	bool is_implicit;     /* it watches every span, for the builtin `span` */
	struct error *absence; /* why it matches nothing, if binding it said so */
};

/* Indexes in script.blocks. */
typedef VECTOR(uint32_t) block_vector;

/* Probes are bound in the script's order, so a block that is there already is the last. */
static inline void blocks_add(block_vector *blocks, uint32_t block)
{
	if (!blocks->count || blocks->items[blocks->count - 1] != block)
		vector_push(blocks, block);
}

struct block {
	struct location at;
	struct node *predicate;
	struct node *body;
	bool uses_arguments; /* either of the next two, or a builtin that is made of them */
	bool uses_raw_arguments;
	bool uses_named_arguments;
	bool uses_label;
	bool sends; /* messages to the tracer */
	struct variable *variables;
	uint32_t inputs; /* a bit for each enum input that it needs */
};

/* A parameter such as --depth=3, for getopt(). */
struct named_option {
	const char *text; /* after the dashes */
	bool is_used;
};

struct script {
	struct source source;
	/*
	 * The language. Each list ends with NULL, and each group of builtins with a row of zeros.
	 */
	const struct builtin *const *builtin_groups;
	const struct probe_type *const *probe_types;
	char *const *parameters;
	size_t parameter_count;
	uint32_t str_size;      /* of what str() gives, with its NUL */
	uint32_t string_length; /* the most that is kept of args.name; a multiple of WORD */
	uint32_t map_keys;
	bool is_replay; /* it runs over a trace */
	bool allows_unsafe;
	bool follows_0_27; /* where bpftrace 0.17 and 0.27 differ in a result, it has 0.27's */
	bool hides_warnf;
	bool has_include;    /* so the constants of the common headers are known */
	bool keeps_str_size; /* the user has set these two, so a config block does not */
	bool keeps_map_keys;
	pid_t pid;         /* of -p or -c, or 0 */
	pid_t command_pid; /* of -c, or 0 */

	/* The parser fills in the rest. These come from a config block, and are otherwise 0. */
	enum missing_probes missing_probes;
	enum stack_style stack_style;
	bool hides_maps; /* at the end */
	const char *str_trailer;
	uint32_t max_cat_bytes;
	uint32_t max_probes;

	VECTOR(struct named_option) named_options;
	VECTOR(struct probe) probes;
	VECTOR(struct block) blocks;
	VECTOR(struct map *) maps;
	VECTOR(const char *) time_formats;
	bool uses_symbols;
	bool uses_stacks;
	bool uses_kernel;           /* even if it has only BEGIN, END and interval */
	struct location uses_span;  /* where it first has `span`; else of length 0 */
	struct location uses_times; /* where it first needs a span's time split; else of length 0 */
	struct map *span_stacks;    /* these two are NULL without a span: probe */
	struct map *open_spans;
	struct map *open_requests; /* it is fixed only once a keyed site needs it */
	struct map *labels;        /* NULL without `label` */
	struct kernel_btf btf;
};

/* Whether numbers of these types are computed and compared as signed. */
static inline bool script_computes_signed(const struct script *script, const struct type *left,
					  const struct type *right)
{
	if (left->is_signed == right->is_signed)
		return left->is_signed || (script->follows_0_27 && left->is_bool && right->is_bool);
	return script->follows_0_27 && (left->is_signed ? right : left)->size < WORD;
}

/* What a test gives, such as `!` or has_key(). */
static inline const struct type *script_truth_type(const struct script *script)
{
	return script->follows_0_27 ? &type_bool : &type_uint64;
}

/* Appends a map to script.maps. */
struct map *script_add_map(struct script *script, const char *name, struct location at);
/* How many entries the map has room for. */
uint32_t script_map_capacity(const struct script *script, const struct map *map);
/* If it is a struct that the script has not defined, it becomes the kernel's of that name. */
void type_look_up(struct script *script, const struct type *type);
/* NULL if there is none of that name. */
const struct builtin *script_find_builtin(const struct script *script, const char *name);
/* Whether any of its probes has the trait. */
bool script_has_probe(const struct script *script, enum probe_trait trait);
void script_free(struct script *script);
