/* A report or an export: it takes spans, and writes as it goes or at the end. */
#pragma once

#include "analysis/notes.h"
#include "analysis/profile.h"
#include "os/file_out.h"

struct view_request {
	struct file_out *out;
	const source_vector *sources;
	enum tn_aggregation level;
	enum tn_measure measure;
	bool as_json;
	size_t slowest;
	bool is_filtered;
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
};

typedef struct view *view_function(struct view_request *request);

/* Arranges the profile by the request's measure, and notes the limits that it met. */
void view_arrange(struct view_request *request, struct tn_profile *profile);
/* For a view that needs only the call tree. */
struct view *view_of_profile(struct view_request *request,
			     void (*write)(struct view_request *request,
					   struct tn_profile *profile));
