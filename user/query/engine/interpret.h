/* Interprets routines: those of BEGIN, END and interval, and over a trace all of them. */
#pragma once

#include "query/engine/engine.h"

/* Runs the site's routine. The caller has put the arguments in the frame. */
void engine_interpret(struct engine *engine, const struct probe_site *site, const struct hit *hit);
