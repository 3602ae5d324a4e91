/* What the recorder says as it ends: the counts, the losses, and why something stayed silent. */
#include "recorder/parts.h"

static bool hint_has_hits(const struct recorder *recorder, const char *hint)
{
	vector_for_each(each, &recorder->catalog->tracepoints) {
		if ((*each)->hint && strcmp((*each)->hint, hint) == 0 &&
		    recorder_hits(recorder, *each))
			return true;
	}
	return false;
}

static void say_hints(struct recorder *recorder)
{
	string_vector said = { 0 };

	vector_for_each(each, &recorder->catalog->tracepoints) {
		const struct tracepoint *tracepoint = *each;

		if (!tracepoint->hint || !capture_has_counted(recorder->capture, tracepoint) ||
		    names_contain(&said, tracepoint->hint))
			continue;
		/* One hit shows that the flag was given, for all the probes that share the hint. */
		if (!hint_has_hits(recorder, tracepoint->hint))
			recorder_say(recorder, "%s never fired: %s", tracepoint->full_name,
				     tracepoint->hint);
		vector_push(&said, tracepoint->hint);
	}
	vector_free(&said);
}

/* What `run` could not check at the start, because its first program was only a wrapper. */
static void say_what_was_not_found(struct recorder *recorder)
{
	struct error error;

	if (!settings_name_function(recorder->settings, 0) &&
	    (!recorder->catalog->objects.count ||
	     (!catalog_has_own_tracepoints(recorder->catalog) &&
	      !settings_name_component(recorder->settings))))
		recorder_say(
			recorder,
			"warning: %s had no tracepoints; add TN_EVENT lines to it, or --follow if a child has them",
			recorder->command);
	else if (recorder_check_names(recorder, &error))
		recorder_say(recorder, "warning: %s", error.text);
}

void recorder_say_summary(struct recorder *recorder)
{
	struct buffer text = { 0 };
	uint64_t hits = 0;

	if (!recorder->names_are_checked && recorder->command && recorder->has_been_ready)
		say_what_was_not_found(recorder);
	say_hints(recorder);
	vector_for_each(each, &recorder->catalog->tracepoints) {
		const uint64_t own = recorder_hits(recorder, *each);

		hits += own;
		if (own && (recorder->selections.items[(*each)->index].plan & TO_COUNT))
			recorder_add_count_line(recorder, *each, false, &text);
	}
	/* So that on a terminal the summary comes last. */
	stream_wait(recorder->print, SECOND);
	recorder_say_rendered(recorder, &text);
	text.length = 0;
	buffer_printf(&text, "%llu hit%s, %llu lost", (unsigned long long)hits,
		      hits == 1 ? "" : "s", (unsigned long long)recorder->lost);
	if (recorder->gaps)
		buffer_printf(&text, ", %llu gap%s", (unsigned long long)recorder->gaps,
			      recorder->gaps == 1 ? "" : "s");
	if (recorder->print->lost > recorder->lost)
		buffer_printf(&text, ", %llu not printed",
			      (unsigned long long)recorder->print->lost);
	if (output_lost(&recorder->output) > recorder->lost)
		buffer_printf(&text, ", %llu not written",
			      (unsigned long long)output_lost(&recorder->output));
	if (recorder->output.path) {
		buffer_printf(&text, "; %llu written to ",
			      (unsigned long long)output_records(&recorder->output));
		output_add_paths(&recorder->output, &text);
	}
	if (recorder->command || !recorder->options.scope.command)
		recorder_say(recorder, "%s", buffer_string(&text));
	buffer_free(&text);
}
