/* The view for `tracenote why`. It takes the request's `slowest`, `span_pattern` and `selectors`.
 */
#pragma once

#include "analysis/view.h"

#define WHY_MAX_SLOWEST 1000

struct view *why_view(struct view_request *request);
