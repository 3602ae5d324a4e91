#include "analysis/view.h"

struct profile_view {
	struct view view;
	struct tn_profile *profile;
	void (*write)(struct view_request *request, struct tn_profile *profile);
};

void view_note(struct view_request *request, uint64_t count, const char *things, const char *rest)
{
	if (count)
		vector_push(&request->notes,
			    string_format("%s: %llu; %s", things, (unsigned long long)count, rest));
}

void view_arrange(struct view_request *request, struct tn_profile *profile)
{
	profile_arrange(profile, request->measure);
	view_note(request, profile->unlabelled,
		  "spans counted without their labels, as there are too many",
		  "--slowest and `span:` queries still show them");
	view_note(request, profile->lumped, "spans counted as (other), as the tree is full",
		  "narrow it with --only, or use --by");
	view_note(request, profile->detached,
		  "spans dated to before their parent or into a sibling",
		  "they are counted at the top of the tree");
	view_note(request, profile->stretched,
		  "spans whose explicit times make them shorter than their children",
		  "their totals are their children's");
	view_note(request, profile->flattened, "spans too deep for the tree",
		  "they are counted at its deepest level");
}

static void finish_profile(struct view *view)
{
	struct profile_view *own = container_of(view, struct profile_view, view);

	view_arrange(view->request, own->profile);
	own->write(view->request, own->profile);
	tn_profile_free(own->profile);
	free(own);
}

struct view *view_of_profile(struct view_request *request,
			     void (*write)(struct view_request *request,
					   struct tn_profile *profile))
{
	struct profile_view *own = memory_zeroed(1, sizeof(*own));

	own->profile = profile_new(request->level);
	own->write = write;
	own->view = (struct view){ &own->profile->sink, request, finish_profile };
	return &own->view;
}

const char *source_host(const struct merge_source *source)
{
	const char *host = trace_reader_facts(source->reader)->session.host;

	return host ? host : "";
}

bool sources_share_process(const struct merge_source *a, const struct merge_source *b)
{
	const struct trace_facts *first = trace_reader_facts(a->reader),
				 *second = trace_reader_facts(b->reader);

	return first->processes.count && second->processes.count &&
	       first->processes.items[0].pid == second->processes.items[0].pid &&
	       strcmp(source_host(a), source_host(b)) == 0;
}

const char *source_command(const struct merge_source *source, uint32_t pid)
{
	return facts_command(trace_reader_facts(source->reader), pid);
}
