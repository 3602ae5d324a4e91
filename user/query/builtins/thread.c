/* What is known of the thread and the moment: pid, comm, nsecs and the like. */
#include <unistd.h>

#include "query/bpf/emitter.h"
#include "query/engine/engine.h"
#include "query/ir/lowering.h"
#include "query/parse/parser.h"

static const struct type type_comm = { FORM_STRING, COMM_SIZE, 1 };

static void lower_pid(struct lowering *lowering, const struct node *node, uint32_t to)
{
	(void)node;
	ir_add(lowering->ir, (struct instruction){ OP_PID, to });
}

static void lower_tid(struct lowering *lowering, const struct node *node, uint32_t to)
{
	(void)node;
	ir_add(lowering->ir, (struct instruction){ OP_TID, to });
}

/* The helper gives the gid above the uid. */
static void emit_uid(struct emitter *emitter, const struct instruction *step)
{
	emit_call(emitter->out, BPF_FUNC_get_current_uid_gid);
	emit_math(emitter->out, BPF_AND, R0, constant(UINT32_MAX));
	emit_store(emitter->out, step->to, R0);
}

static void emit_gid(struct emitter *emitter, const struct instruction *step)
{
	emit_call(emitter->out, BPF_FUNC_get_current_uid_gid);
	emit_math(emitter->out, BPF_RSH, R0, constant(32));
	emit_store(emitter->out, step->to, R0);
}

static void emit_comm(struct emitter *emitter, const struct instruction *step)
{
	emit_zero(emitter->out, step->to, COMM_SIZE);
	emit_address(emitter->out, R1, step->to);
	emit_term(emitter->out, R2, constant(COMM_SIZE));
	emit_call(emitter->out, BPF_FUNC_get_current_comm);
}

static void emit_elapsed(struct emitter *emitter, const struct instruction *step)
{
	emit_call(emitter->out, BPF_FUNC_ktime_get_ns);
	emit_global(emitter->out, R1, GLOBAL(start_time));
	emit_load(emitter->out, R1, R1, 0);
	emit_between(emitter->out, BPF_SUB, R0, R1);
	emit_store(emitter->out, step->to, R0);
}

static void get_uid(const struct hit *hit, uint64_t *to)
{
	(void)hit;
	*to = getuid();
}

static void get_gid(const struct hit *hit, uint64_t *to)
{
	(void)hit;
	*to = getgid();
}

static void get_comm(const struct hit *hit, uint64_t *to)
{
	memcpy(to, hit->comm, COMM_SIZE);
}

static void get_cpu(const struct hit *hit, uint64_t *to)
{
	*to = hit->cpu;
}

static void get_nsecs(const struct hit *hit, uint64_t *to)
{
	*to = hit->time;
}

static uint64_t read_clock(clockid_t clock)
{
	struct timespec now = { 0 };

	clock_gettime(clock, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

static void get_elapsed(const struct hit *hit, uint64_t *to)
{
	*to = hit->time - hit->start_time;
}

static void get_rand(const struct hit *hit, uint64_t *to)
{
	(void)hit;
	*to = 0;
	getentropy(to, sizeof(uint32_t));
}

static void get_boot_time(const struct hit *hit, uint64_t *to)
{
	(void)hit;
	*to = read_clock(CLOCK_BOOTTIME);
}

static void get_tai_time(const struct hit *hit, uint64_t *to)
{
	(void)hit;
	*to = read_clock(CLOCK_TAI);
}

/* The helper gives the pid above the tid. */
static void lower_initial_id(struct lowering *lowering, const struct node *node, uint32_t to)
{
	ir_add(lowering->ir,
	       (struct instruction){ OP_BUILTIN, to, .size = WORD, .builtin = node->builtin });
	ir_add(lowering->ir,
	       *node->name == 'p'
		       ? (struct instruction){ OP_SHIFT_RIGHT, to, in_slot(to), constant(32) }
		       : (struct instruction){ OP_AND, to, in_slot(to), constant(UINT32_MAX) });
}

/* A word in parentheses chooses among `variants`, or is `usual`, which changes nothing. */
static void parse_variant(struct parser *parser, struct node *node, const char *usual,
			  const struct builtin *variants, const char *expected)
{
	if (!parser_takes(parser, "(") || parser_takes(parser, ")"))
		return;
	while (variants->name && !parser_sees(parser, variants->name))
		variants++;
	if (!variants->name && !parser_sees(parser, usual))
		parser_fail_expecting(parser, expected);
	node->builtin = variants->name ? variants : node->builtin;
	parser->script->uses_kernel |= node->builtin->needs_kernel;
	parser_advance(parser);
	parser_expect(parser, ")");
}

#define CLOCK(name, kind)                                                                      \
	{                                                                                      \
		name, .type = &type_uint64, .unrecorded = "that clock",                        \
		      .helper = BPF_FUNC_ktime_get_##kind##_ns, .interpret = get_##kind##_time \
	}

static void parse_nsecs(struct parser *parser, struct node *node)
{
	static const struct builtin clocks[] = {
		CLOCK("boot", boot), CLOCK("tai", tai), CLOCK("sw_tai", tai), { 0 }
	};

	parse_variant(parser, node, "monotonic", clocks, "monotonic, boot, tai or sw_tai");
}

static void parse_id(struct parser *parser, struct node *node)
{
	static const struct builtin initial[] = {
		{ "init", .type = &type_uint64, .unrecorded = "the first pid namespace's number",
		  .needs_kernel = true, .lower = lower_initial_id,
		  .helper = BPF_FUNC_get_current_pid_tgid },
		{ 0 },
	};

	parse_variant(parser, node, "curr_ns", initial, "curr_ns or init");
}

const struct builtin thread_builtins[] = {
	{ "pid", .type = &type_uint64, .parse = parse_id, .lower = lower_pid },
	{ "tid", .type = &type_uint64, .parse = parse_id, .lower = lower_tid },
	{ "uid", .type = &type_uint64, .unrecorded = "uid", .emit = emit_uid,
	  .interpret = get_uid },
	{ "gid", .type = &type_uint64, .unrecorded = "gid", .emit = emit_gid,
	  .interpret = get_gid },
	{ "comm", .type = &type_comm, .emit = emit_comm, .interpret = get_comm },
	{ "cpu", .type = &type_uint64, .helper = BPF_FUNC_get_smp_processor_id,
	  .interpret = get_cpu },
	{ "nsecs", .type = &type_uint64, .parse = parse_nsecs, .helper = BPF_FUNC_ktime_get_ns,
	  .interpret = get_nsecs },
	{ "elapsed", .type = &type_uint64, .emit = emit_elapsed, .interpret = get_elapsed },
	{ "rand", .type = &type_uint64, .helper = BPF_FUNC_get_prandom_u32, .interpret = get_rand },
	{ 0 },
};
