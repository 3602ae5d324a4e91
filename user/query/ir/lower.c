#include "query/ir/lower.h"

#include "query/ir/span_stack.h"
#include "query/ir/statement.h"

struct site_lowering {
	struct lowering lowering;
	const block_vector *blocks;
};

static void lower_site(void *context)
{
	struct site_lowering *request = context;
	struct lowering *lowering = &request->lowering;
	struct block *blocks = lowering->script->blocks.items;
	uint32_t inputs = lower_span_inputs(lowering);

	vector_for_each(index, request->blocks) {
		check_instance(lowering->script,
			       &(struct instance){ &blocks[*index], lowering->type, lowering->site,
						   lowering->parameters });
		inputs |= blocks[*index].inputs;
	}
	for (unsigned int i = 0; i < INPUT_COUNT; i++) {
		if (inputs & UINT32_C(1) << i)
			lowering->ir->routine->inputs[i] =
				ir_allocate(lowering->ir, input_is_name(i) ? NAME_SIZE : WORD);
	}
	vector_for_each(index, request->blocks)
		lower_block(lowering, &blocks[*index]);
	lower_span_duties(lowering);
	ir_resolve_labels(lowering->ir);
}

bool lower_routine(struct script *script, const struct probe_site *site, action_vector *actions,
		   struct routine *routine)
{
	struct ir_builder ir = { &script->source, routine, site->at, FRAME_RESERVED };
	struct site_lowering request = { { &ir, script, actions, site->type, site->site,
					   &site->duties, site->parameters },
					 &site->blocks };

	*routine = (struct routine){ .frame_size = FRAME_RESERVED, .at = site->at };
	return source_try(&script->source, lower_site, &request);
}
