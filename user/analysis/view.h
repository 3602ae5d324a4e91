/* A report or an export: it takes spans, and writes as it goes or at the end. */
#pragma once

#include "analysis/notes.h"
#include "analysis/profile.h"
#include "analysis/stack_profile.h"
#include "options/selector.h"
#include "os/file_out.h"

/* Zeroed, it passes every span. */
struct span_filter {
	pid_t tid;
	bool has_id;
	uint64_t id;
};

struct view_request {
	struct file_out *out;
	const source_vector *sources;
	enum tn_aggregation level;
	enum tn_measure measure;
	bool as_json;
	size_t slowest;
	enum stack_profile stacks; /* for a profile: what it is of, if not of spans */
	/* For `why`: the spans to choose from, as a name or else as selectors. May be NULL. */
	struct span_filter span_filter;
	const char *span_pattern;
	const selector_vector *selectors;
	struct comparison
		*comparison; /* for `report --diff`, which is given one trace and then the other */
	bool could_use_shapes; /* there is SQL, and --shapes was not given; set before `finish` */
	bool is_filtered;
	string_vector flags; /* that narrow the trace or change its names, each with its value */
	bool has_only;       /* of the filters, --only */
	bool starts_late; /* earlier records were filtered out or overwritten; set before `finish`
			   */
	/* What is missing from the result. The caller adds its own notes before `finish`. */
	string_vector notes;
};

struct view {
	struct span_sink *sink;
	struct view_request *request;
	/* Called after the pairing has finished. It frees the view. */
	void (*finish)(struct view *view);
	bool wants_kernel;     /* its sink is given the kernel records too, as marks */
	bool explains_pairing; /* so it needs no notes on spans that were cut, or tags left out */
};

typedef struct view *view_function(struct view_request *request);

/* Arranges the profile by the request's measure, and notes the limits that it met. */
void view_arrange(struct view_request *request, struct tn_profile *profile);
/*
 * For a view that needs only the call tree. A profile of stacks has their lines if it
 * `shows_lines`.
 */
struct view *view_of_profile(struct view_request *request, bool shows_lines,
			     void (*write)(struct view_request *request,
					   struct tn_profile *profile));
