/* The view for `tracenote why`. It uses the request's `slowest`, `span_pattern`, `selectors`. */
#pragma once

#include "analysis/view.h"

#define WHY_MAX_SLOWEST 1000

struct view *why_view(struct view_request *request);
