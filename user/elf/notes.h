/*
 * Reads a file's USDT notes and tracenote's own, and pairs them up by site
 * (docs/reference/note-format.md).
 */
#pragma once

#include "elf/file.h"
#include "elf/operand.h"

/* Strings point into the file's data, and last until it is closed. */
struct text_note {
	const char *text; /* these three as spelt in the source */
	const char *groups;
	const char *file;
	const char *container;
	const char *source; /* the macro's arguments, from the template on */
};

struct site_note {
	uint64_t address;
	uint32_t line;
	int32_t id; /* -1 unless the template was registered at run time */
	uint8_t type;
	uint8_t level;
	uint8_t argument_count;
	uint8_t kinds[MAX_OPERANDS];
	uint8_t flags;
	uint8_t nop_distance; /* with TN_FAST: back from the USDT nop to the recorder's */
};

struct counter_note {
	const char *component;
	const char *name;
	const char *unit; /* as spelt in the source */
	int64_t multiplier;
	uint32_t flags;
};

struct probe_note {
	const char *provider;
	const char *name;
	const char *operands;
	uint64_t address;
	uint64_t semaphore; /* 0 for none */
	bool is_ours;       /* what follows is filled in */
	struct site_note site;
	struct text_note text;
	struct counter_note counter; /* with none, the unit is empty and the numbers are 0 */
};

/* Sites that are alike, such as the copies of an inlined one, may all name the same probe. */
struct lane_note {
	uint64_t address; /* of a struct lane_site */
	size_t probe;     /* an index */
};

struct notes {
	VECTOR(struct probe_note) probes;
	VECTOR(struct lane_note) lane;
	size_t damaged;         /* how many were left out */
	uint64_t runtime_state; /* the address of libtracenote's struct tn_runtime_state, or 0 */
};

/* Fails only for a version that this build does not know, or notes past the size limit. */
int notes_read(const struct elf_file *file, struct notes *notes, struct error *error);
void notes_free(struct notes *notes);
