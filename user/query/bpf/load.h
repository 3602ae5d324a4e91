/* Emits a query's programs and loads them. */
#pragma once

#include "query/bpf/kernel.h"

/*
 * Loads the program for sites that share a routine, and returns its descriptor. Site i has the
 * cookie `first_cookie` + i. Returns -E2BIG if it is too long, when fewer sites may fit.
 */
int query_load_sites(struct query_kernel *kernel, struct probe_site *const *sites, size_t count,
		     uint32_t first_cookie, struct error *error);
/* Loads a program for the tracer to run with BPF_PROG_TEST_RUN, on kernel.tracer_frame. */
int query_load_routine(const struct query_kernel *kernel, const struct routine *routine,
		       struct error *error);
