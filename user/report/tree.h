/* How a node of the call tree is shown, in every report that has one. */
#pragma once

#include "analysis/profile.h"

/* The end of its line: its name, and any remarks. */
void tree_add_name(struct buffer *out, const struct tn_node *node, bool is_back_trace);
/* Its members, in an object that is left open. */
void tree_begin_node(struct json *json, const struct tn_node *node, bool is_back_trace);
