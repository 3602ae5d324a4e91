/*
 * IR that opens and closes spans, on the stack that check/spans.h lays out. It follows the rules of
 * the span matcher in user/spans, and passes the same table of cases.
 */
#pragma once

#include "query/ir/lowering.h"

/* A bit for each input that lower_span_duties needs. */
uint32_t lower_span_inputs(struct lowering *lowering);
void lower_span_duties(struct lowering *lowering);
/* The short name of the thread's innermost open span, or in a span's block that span's. */
void lower_current_span(struct lowering *lowering, uint32_t to);
/* At an entry that has `label-from`, the label that the other probe has kept. */
void lower_kept_label(struct lowering *lowering, uint32_t to);
