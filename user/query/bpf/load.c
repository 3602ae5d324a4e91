#include "query/bpf/load.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <unistd.h>

#include "query/bpf/emit.h"
#include "util/text.h"

#define LOG_SIZE (1 << 24)
#define SHOWN_LOG_SIZE 300

static int load_program(const struct query_kernel *kernel, const struct emitter *emitter, char *log)
{
	const struct probe_type *type = emitter->sites[0]->type;
	LIBBPF_OPTS(bpf_prog_load_opts, options, .prog_btf_fd = btf__fd(kernel->btf),
		    .func_info = emitter->functions.items,
		    .func_info_cnt = emitter->functions.count,
		    .func_info_rec_size = sizeof(struct bpf_func_info), .log_buf = log,
		    .log_size = log ? LOG_SIZE : 0, .log_level = log != NULL);

	if (probe_type_has(type, PROBE_IN_FILE)) {
		options.expected_attach_type = features_attach_type(&kernel->features);
		options.prog_flags = BPF_F_SLEEPABLE;
	}
	if (type->prepare_load)
		type->prepare_load(emitter->sites[0], &options);
	return bpf_prog_load(type->program_type, "tracenote_query", "Dual MIT/GPL",
			     emitter->out->code.items, emitter->out->code.count, &options);
}

static void explain_rejection(const struct query_kernel *kernel, const struct emitter *emitter,
			      int code, struct error *error)
{
	char *log = memory_zeroed(LOG_SIZE, 1), *end;
	const int again = load_program(kernel, emitter, log);

	if (again >= 0)
		close(again);
	end = strstr(log, "\nprocessed ");
	if (emitter->sites[0]->type->alternative && !strstr(log, "\n1: ")) {
		error_describe(error, "the kernel refuses %s: %s; %s", emitter->sites[0]->name,
			       *log ? text_trim(strsep(&(char *){ log }, "\n")) : strerror(-code),
			       emitter->sites[0]->type->alternative);
	} else if (end) {
		*end = '\0';
		error_describe(
			error,
			"the kernel refused this probe's code, which is a bug in tracenote; please report it with the script: %s",
			end - log > SHOWN_LOG_SIZE ? end - SHOWN_LOG_SIZE : log);
	} else {
		features_explain(code, "load the query's program", error);
	}
	free(log);
}

static int emit_and_load(struct emitter emitter, struct error *error)
{
	const struct query_kernel *kernel = emitter.kernel;
	struct assembler out = { kernel->globals_map };
	int result;

	emitter.out = &out;
	result = emit_program(&emitter) ? load_program(kernel, &emitter, NULL) : -E2BIG;
	if (result == -E2BIG)
		error_describe(
			error,
			"the code for this probe is too long for the kernel; use a loop in place of unroll, or fewer statements");
	else if (result < 0)
		explain_rejection(kernel, &emitter, result, error);
	if (result < 0)
		source_locate(&kernel->script->source, emitter.sites[0]->routine->at, error);
	vector_free(&emitter.loops);
	vector_free(&emitter.functions);
	assembler_free(&out);
	return result;
}

int query_load_sites(struct query_kernel *kernel, struct probe_site *const *sites, size_t count,
		     uint32_t first_cookie, struct error *error)
{
	int frame = 0;

	for (size_t i = 0; i < count && frame >= 0; i++)
		frame = query_kernel_prepare(kernel, sites[i]);
	if (frame < 0)
		return features_explain(frame, "make the query's maps", error);
	return emit_and_load((struct emitter){ NULL, kernel, sites, count, first_cookie, frame },
			     error);
}

int query_load_routine(const struct query_kernel *kernel, const struct routine *routine,
		       struct error *error)
{
	static const struct probe_type in_tracer = { .program_type = BPF_PROG_TYPE_RAW_TRACEPOINT };
	struct probe_site *const site = &(struct probe_site){ &in_tracer, .routine = routine };

	return emit_and_load((struct emitter){ NULL, kernel, &site, 1, 0, kernel->tracer_frame },
			     error);
}
