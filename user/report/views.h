/* The table of reports and exports, from which the commands make their flags and messages. */
#pragma once

#include "analysis/view.h"

enum view_command {
	VIEW_REPORT, /* chosen by `report --NAME` */
	VIEW_EXPORT, /* chosen by `export --to NAME` */
};

/* What follows a report's flag. */
enum view_argument {
	ARGUMENT_NONE,
	ARGUMENT_COUNT, /* of spans to list */
	ARGUMENT_PAGE,  /* a file to write, which has the other profile reports in it */
};

struct view_type {
	const char *name;
	enum view_command command;
	view_function *make;
	bool is_profile; /* it shows the call tree, so --by and --alloc apply */
	bool is_of_time; /* a profile to which --alloc does not apply, and which the page lacks */
	bool compares;   /* it takes two traces, one after the other */
	bool is_binary;
	/* These two are for a report. */
	enum view_argument argument;
	const char *help;
};

#define MAX_VIEW_TYPES 32

/* The first is the default report. */
extern const struct view_type view_types[];
extern const size_t view_type_count;
