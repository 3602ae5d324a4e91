#include "analysis/view.h"

#include "analysis/arrange.h"

struct profile_view {
	struct view view;
	struct tn_profile *profile;
	void (*write)(struct view_request *request, struct tn_profile *profile);
};

void view_arrange(struct view_request *request, struct tn_profile *profile)
{
	profile_arrange(profile, request->measure);
	notes_add(&request->notes, profile->unlabelled,
		  "spans counted without their labels, as there are too many",
		  "--slowest and `span:` queries still show them");
	notes_add(&request->notes, profile->lumped, "spans counted as (other), as the tree is full",
		  "narrow it with --only, or use --by");
	notes_add(&request->notes, profile->detached,
		  "spans dated to before their parent or into a sibling",
		  "they are counted at the top of the tree");
	notes_add(&request->notes, profile->stretched,
		  "spans whose explicit times make them shorter than their children",
		  "their totals are their children's");
	notes_add(&request->notes, profile->flattened, "spans too deep for the tree",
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
