/* A report or an export: it takes spans, and writes as it goes or at the end. */
#pragma once

#include "analysis/profile.h"
#include "os/file_out.h"

struct view_request {
	struct file_out *out;
	const struct tn_reader *reader;
	enum tn_aggregation level;
	enum tn_measure measure;
	bool as_json;
	size_t slowest;
	/* What the user should know is missing. The caller adds its own before `finish`. */
	string_vector notes;
};

struct view {
	struct span_sink *sink;
	struct view_request *request;
	/* Called after the pairing has finished. It frees the view. */
	void (*finish)(struct view *view);
};

typedef struct view *view_function(struct view_request *request);

/* Adds "`things`: COUNT; `rest`" to the notes, unless the count is 0. */
void view_note(struct view_request *request, uint64_t count, const char *things, const char *rest);

/* Arranges the profile by the request's measure, and notes the limits that it met. */
void view_arrange(struct view_request *request, struct tn_profile *profile);
/* For a view that needs only the call tree. */
struct view *view_of_profile(struct view_request *request,
			     void (*write)(struct view_request *request,
					   struct tn_profile *profile));

/* Empty if that part of the file is lost. */
const char *source_host(const struct merge_source *source);
/* Whether both recorded the same first process. */
bool sources_share_process(const struct merge_source *a, const struct merge_source *b);
/* The process's command line, or NULL. */
const char *source_command(const struct merge_source *source, uint32_t pid);
