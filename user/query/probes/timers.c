#include "query/probes/timers.h"

#include <bpf/libbpf.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "query/plan/programs.h"
#include "util/number.h"

#define MIN_PERIOD (10 * MICROSECOND)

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
	else if (parts->count != 2 || !number_parse_duration(parts->items[1], &probe->period))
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

static int bind_alone(struct plan *plan, struct probe *probe, struct error *error)
{
	(void)error;
	plan_bind(plan, &(struct probe_site *){ NULL }, probe, string_copy(probe->name));
	return 0;
}

static int start_profile(struct query_programs *programs, const struct probe_site *site,
			 int program, struct error *error)
{
	struct perf_event_attr timer = { PERF_TYPE_SOFTWARE, sizeof(timer), PERF_COUNT_SW_CPU_CLOCK,
					 .sample_period = site->period };

	for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
		const int event = (int)syscall(SYS_perf_event_open, &timer, -1, cpu, -1,
					       PERF_FLAG_FD_CLOEXEC);

		if (event < 0 && errno == ENODEV)
			continue;
		if (event >= 0)
			vector_push(&programs->events, event);
		if (event < 0 || ioctl(event, PERF_EVENT_IOC_SET_BPF, program))
			return features_explain(errno_code(), "start the profile's timer", error);
	}
	return 0;
}

const struct probe_type probe_type_interval = {
	.name = "interval",
	.alias = "i",
	.traits = PROBE_ON_INTERVAL,
	.parse = parse_period,
	.bind = bind_alone,
};

const struct probe_type probe_type_profile = {
	.name = "profile",
	.alias = "p",
	.traits = PROBE_IN_PROCESS,
	.parse = parse_period,
	.bind = bind_alone,
	.program_type = BPF_PROG_TYPE_PERF_EVENT,
	.attach = start_profile,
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
