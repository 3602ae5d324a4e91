/* Folded stacks: a line for each call path, with its self time in ns or its bytes. */
#include "export/export.h"
#include "util/text.h"

/* A semicolon would split the frame. */
static void add_frame(struct buffer *path, const char *name)
{
	for (size_t length; name[length = strcspn(name, ";")]; name += length + 1) {
		text_escape(path, name, length);
		buffer_add_string(path, "\\x3b");
	}
	text_escape_string(path, name);
}

static void add_nodes(struct file_out *out, struct buffer *path, const struct tn_node *first)
{
	const size_t length = path->length;

	for (const struct tn_node *node = first; node; node = tn_profile_next(node)) {
		add_frame(path, tn_profile_descriptor(node));
		if (node_self(node)) {
			buffer_add(&out->pending, path->data, path->length);
			buffer_printf(&out->pending, " %llu\n",
				      (unsigned long long)node_self(node));
			file_out_flush_if_full(out);
		}
		buffer_add_char(path, ';');
		add_nodes(out, path, tn_profile_children(node));
		path->length = length;
	}
}

static void write_stacks(struct view_request *request, struct tn_profile *profile)
{
	struct buffer path = { 0 };

	add_nodes(request->out, &path, tn_profile_roots(profile));
	buffer_free(&path);
}

struct view *export_folded(struct view_request *request)
{
	return view_of_profile(request, false, write_stacks);
}
