#include "analysis/view.h"

#include "analysis/arrange.h"
#include "util/units.h"

/* A wait profile has a note if it lacks over 1/10 of the time that spans waited. */
#define UNRECORDED_DIVISOR 10

#define SHAPES_ADVICE "add --shapes to count SQL without its literals"

struct profile_view {
	struct view view;
	struct tn_profile *profile;
	struct stack_counter stacks;
	void (*write)(struct view_request *request, struct tn_profile *profile);
};

void view_arrange(struct view_request *request, struct tn_profile *profile)
{
	profile_arrange(profile, request->measure);
	notes_add(&request->notes, profile->unlabelled,
		  "spans counted without their labels, as there are too many",
		  request->could_use_shapes ? SHAPES_ADVICE
					    : "--slowest and `span:` queries still show them");
	notes_add(&request->notes, profile->lumped, "spans counted as (other), as the tree is full",
		  request->could_use_shapes ? SHAPES_ADVICE : "narrow it with --only, or use --by");
	notes_add(&request->notes, profile->detached,
		  "spans dated to before their parent or into a sibling",
		  "they are counted at the top of the tree");
	notes_add(
		&request->notes, profile->stretched,
		"spans that are shorter than their children, by explicit times or scopes that overlap",
		"their totals are their children's");
	notes_add(&request->notes, profile->flattened, "spans too deep for the tree",
		  "they are counted at its deepest level");
}

static void note_stacks(struct view_request *request, const struct stack_counter *stacks)
{
	const enum kernel_source source =
		stacks->kind == PROFILE_OF_WAITS ? SOURCE_WAITS : SOURCE_SAMPLES;
	const char *name = kernel_source_name(source);
	struct record_totals missing = { 0 };

	vector_for_each(each, request->sources) {
		missing.lost += (*each)->facts->summary.kernel.of[source].lost;
		missing.overwritten += (*each)->facts->summary.kernel.of[source].overwritten;
	}
	if (missing.lost || missing.overwritten)
		vector_push(&request->notes,
			    string_format(
				    "%s that are not in the trace: %llu lost, and %llu overwritten",
				    name, (unsigned long long)missing.lost,
				    (unsigned long long)missing.overwritten));
	notes_add(&request->notes, stacks->shortened, "stacks that do not fit in the tree",
		  "their inner frames are left out, so narrow it with --threads or --since");
	if (stacks->recorded_in_spans <
	    stacks->waited_in_spans - stacks->waited_in_spans / UNRECORDED_DIVISOR)
		notes_add(&request->notes,
			  (stacks->waited_in_spans - stacks->recorded_in_spans) / MILLISECOND,
			  "ms that spans waited with no record, which are left out",
			  "to see short waits, lower the threshold, as with -X waits=50us");
	if (!stacks->counted)
		vector_push(
			&request->notes,
			string_format("there are no %s; record with --why or -X %s", name, name));
}

static void finish_profile(struct view *view)
{
	struct profile_view *own = container_of(view, struct profile_view, view);

	stack_counter_finish(&own->stacks);
	view_arrange(view->request, own->profile);
	if (view->request->stacks)
		note_stacks(view->request, &own->stacks);
	own->write(view->request, own->profile);
	tn_profile_free(own->profile);
	free(own);
}

struct view *view_of_profile(struct view_request *request, bool shows_lines,
			     void (*write)(struct view_request *request,
					   struct tn_profile *profile))
{
	struct profile_view *own = memory_zeroed(1, sizeof(*own));

	own->profile = profile_new(request->level);
	own->write = write;
	own->view = (struct view){ &own->profile->sink, request, finish_profile };
	if (request->stacks) {
		own->stacks = (struct stack_counter){ own->profile, request->stacks, shows_lines,
						      request->has_only };
		own->view.sink = stack_counter_start(&own->stacks);
		own->view.wants_kernel = own->view.explains_pairing = true;
	}
	return &own->view;
}
