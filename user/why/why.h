/*
 * The view for `tracenote why`. It uses the request's `slowest`, `selectors` and `span_` members.
 */
#pragma once

#include "analysis/view.h"
#include "why/subjects.h"

#define WHY_MAX_SLOWEST 1000

struct view *why_view(struct view_request *request);

/* Another view, which shows the explanations itself and has more spans to be explained. */
struct why_client {
	/* Those spans, each from why_copy_span. The caller frees the vector alone. */
	subject_vector (*list_spans)(struct why_client *client);
	/*
	 * First come the answers, which `tracenote why` prints; their `subject` is NULL unless they
	 * are of a span. Then come the client's spans, and the oldest that only a summary has.
	 */
	void (*take)(struct why_client *client, const struct subject *subject, bool is_answer,
		     const char *text);
};

/* It writes nothing to the request's output. */
struct view *why_view_for(struct view_request *request, struct why_client *client);
/* As subjects_copy_span, for a span that the view has just been given. */
struct subject *why_copy_span(struct view *view, const struct span *span);
