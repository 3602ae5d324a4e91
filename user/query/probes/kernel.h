/* What the probe types of the kernel share. */
#pragma once

#include "query/check/checker.h"
#include "query/plan/programs.h"

#define KERNEL_TRAITS (PROBE_IN_PROCESS | PROBE_IN_KERNEL | PROBE_IS_LISTED)

/* For TYPE:[MODULE:]NAME. */
void parse_kernel_name(struct source *source, const struct probe_parts *parts, struct probe *probe);
/*
 * Whether the probe's patterns match. NULL stands for the kernel itself, which is also `vmlinux`.
 */
bool kernel_probe_matches(const struct probe *probe, const char *module, const char *name);
/* Whether a function that matches must be left out. kernel_probe_conclude then says so. */
bool kernel_probe_avoids(const struct plan *plan, struct probe *probe, const char *function);
/* Has the site of that name run the probe's block. It frees `name`. NULL if there are too many. */
struct probe_site *kernel_probe_bind(struct plan *plan, struct probe *probe, char *name);
/* Whether a site's arguments need to be described. */
bool kernel_probe_wants_arguments(const struct plan *plan, const struct probe *probe);
/* The result of a `bind` hook. `nearest` is the name that may have been meant, or NULL. */
int kernel_probe_conclude(const struct plan *plan, const struct probe *probe, const char *nearest,
			  struct error *error);
/* The result of an `attach` hook that has made this link, or failed with this code. */
int kernel_probe_keep(struct query_programs *programs, const struct probe_site *site, int link,
		      struct error *error);
/* argN, as the hook of struct probe_type. */
const struct type *check_kernel_argument(struct checker *checker, struct node *node,
					 bool allows_string);
