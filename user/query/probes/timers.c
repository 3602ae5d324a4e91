#include "query/probes/timers.h"

#include <bpf/libbpf.h>
#include <inttypes.h>

#include "kernel/perf_event.h"
#include "query/parse/parser.h"
#include "query/plan/programs.h"
#include "util/number.h"

#define MIN_PERIOD (10 * MICROSECOND)

static bool parse_count(const char *text, uint64_t *count)
{
	char *end;
	const double number = strtod(text, &end);

	*count = number >= 1 && number <= (double)INT64_MAX / 2 ? (uint64_t)number : 0;
	return !*end && *count;
}

static void parse_period(struct source *source, const struct probe_parts *parts,
			 struct probe *probe)
{
	const char *type = probe->type->name, *unit = parts->count == 3 ? parts->items[1] : "";
	const uint64_t scale = strcmp(unit, "s") == 0    ? SECOND
			       : strcmp(unit, "ms") == 0 ? MILLISECOND
			       : strcmp(unit, "us") == 0 ? MICROSECOND
							 : 0;
	int64_t count;

	if ((scale || strcmp(unit, "hz") == 0) &&
	    number_parse(parts->items[2], 1, INT32_MAX, &count))
		probe->period = scale ? count * scale : SECOND / count;
	else if (parts->count != 2 || !(number_parse_duration(parts->items[1], &probe->period) ||
					parse_count(parts->items[1], &probe->period)))
		source_fail(
			source, probe->at,
			"write this probe as %s:UNIT:COUNT, with s, ms, us or hz and a count above 0",
			type);
	if (probe->period < MIN_PERIOD)
		source_fail(source, probe->at,
			    "this is more often than every 10 microseconds; use a longer period");
	probe->name = source_keep(source, string_format("%s:%s%s%s", type, unit, *unit ? ":" : "",
							parts->items[parts->count - 1]));
}

static void parse_bare(struct source *source, const struct probe_parts *parts, struct probe *probe)
{
	probe->name = probe->type->name;
	if (parts->count > 1)
		source_fail(source, probe->at, "%s has no parts; remove the colon", probe->name);
}

static void parse_self(struct source *source, const struct probe_parts *parts, struct probe *probe)
{
	probe->name = "self:signal:SIGUSR1";
	if (parts->count != 3 || strcmp(parts->items[1], "signal") != 0 ||
	    strcmp(parts->items[2], "SIGUSR1") != 0)
		source_fail(source, probe->at, "write this probe as %s", probe->name);
}

static void list_units(struct buffer *words)
{
	buffer_add_string(words, "hz ms s us");
}

static int bind_alone(struct plan *plan, struct probe *probe, struct error *error)
{
	struct probe_site *site = NULL;

	(void)error;
	plan_bind(plan, &site, probe, string_copy(probe->name));
	if (plan->script->follows_0_27 &&
	    probe_type_has(probe->type, PROBE_AT_BEGIN | PROBE_AT_END))
		string_replace(&site->name,
			       string_copy(probe->type == &probe_type_begin ? "begin" : "end"));
	site->id = probe->event;
	return 0;
}

/* With how many events make one hit, unless the probe says. */
static const struct software_event {
	const char *names;
	enum perf_sw_ids id;
	uint64_t period;
} software_events[] = {
	{ " cpu-clock cpu ", PERF_COUNT_SW_CPU_CLOCK, MILLISECOND },
	{ " task-clock ", PERF_COUNT_SW_TASK_CLOCK, MIN_PERIOD },
	{ " page-faults faults ", PERF_COUNT_SW_PAGE_FAULTS, 100 },
	{ " minor-faults ", PERF_COUNT_SW_PAGE_FAULTS_MIN, 100 },
	{ " major-faults ", PERF_COUNT_SW_PAGE_FAULTS_MAJ, 1 },
	{ " context-switches cs ", PERF_COUNT_SW_CONTEXT_SWITCHES, 1000 },
	{ " cpu-migrations ", PERF_COUNT_SW_CPU_MIGRATIONS, 1 },
	{ " alignment-faults ", PERF_COUNT_SW_ALIGNMENT_FAULTS, 1 },
	{ " emulation-faults ", PERF_COUNT_SW_EMULATION_FAULTS, 1 },
	{ " bpf-output ", PERF_COUNT_SW_BPF_OUTPUT, 1 },
	{ " dummy ", PERF_COUNT_SW_DUMMY, 1 },
};

static void list_software(struct buffer *words)
{
	for (size_t i = 0; i < ARRAY_SIZE(software_events); i++)
		buffer_add_string(words, software_events[i].names);
}

static void parse_software(struct source *source, const struct probe_parts *parts,
			   struct probe *probe)
{
	const char *count = parts->count == 3 ? probe_part(parts, 2) : NULL;

	for (size_t i = 0; parts->count > 1 && parts->count <= 3 && i < ARRAY_SIZE(software_events);
	     i++) {
		probe->event = software_events[i].id;
		probe->period = software_events[i].period;
		if (!words_contain(software_events[i].names, parts->items[1]) ||
		    (count && !parse_count(count, &probe->period)))
			continue;
		probe->name = source_keep(source, string_format("software:%s:%" PRIu64,
								parts->items[1], probe->period));
		return;
	}
	source_fail(
		source, probe->at,
		"write this probe as software:EVENT or software:EVENT:COUNT, with cpu-clock, task-clock, page-faults, minor-faults, major-faults, context-switches, cpu-migrations, alignment-faults or emulation-faults");
}

_Static_assert(PERF_COUNT_SW_CPU_CLOCK == 0, "a profile, whose id is 0, counts this");

static int start_on_each_cpu(struct query_programs *programs,
			     const struct attached_program *program, struct error *error)
{
	const struct probe_site *site = program->sites.items[0];
	const struct perf_event_attr attributes = { PERF_TYPE_SOFTWARE, sizeof(attributes),
						    site->id, .sample_period = site->period };

	for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
		const int event = perf_event_open_with(&attributes, cpu, program->fd);

		if (event >= 0)
			vector_push(&programs->events, event);
		else if (event != -ENODEV)
			return features_explain(event, "open a perf event", error);
	}
	return 0;
}

const struct probe_type probe_type_interval = {
	.name = "interval",
	.aliases = " i ",
	.traits = PROBE_ON_INTERVAL,
	.parse = parse_period,
	.list_words = list_units,
	.bind = bind_alone,
};

const struct probe_type probe_type_profile = {
	.name = "profile",
	.aliases = " p ",
	.traits = PROBE_IN_PROCESS | PROBE_HAS_REGISTERS,
	.parse = parse_period,
	.list_words = list_units,
	.bind = bind_alone,
	.program_type = BPF_PROG_TYPE_PERF_EVENT,
	.attach = start_on_each_cpu,
};

const struct probe_type probe_type_software = {
	.name = "software",
	.aliases = " s ",
	.traits = PROBE_IN_PROCESS | PROBE_IN_KERNEL | PROBE_HAS_REGISTERS,
	.parse = parse_software,
	.list_words = list_software,
	.bind = bind_alone,
	.program_type = BPF_PROG_TYPE_PERF_EVENT,
	.attach = start_on_each_cpu,
};

const struct probe_type probe_type_self = {
	.name = "self",
	.traits = PROBE_ON_SIGNAL,
	.parse = parse_self,
	.bind = bind_alone,
};

const struct probe_type probe_type_begin = {
	.name = "BEGIN",
	.traits = PROBE_AT_BEGIN,
	.parse = parse_bare,
	.bind = bind_alone,
};

const struct probe_type probe_type_end = {
	.name = "END",
	.traits = PROBE_AT_END,
	.parse = parse_bare,
	.bind = bind_alone,
};
