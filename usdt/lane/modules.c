/*
 * Numbers the sites of each program and library that is built with TN_FAST, and lists them in the
 * lane. Their constructors and destructors call this, one at a time.
 */
#define TN_I_LANE_CALLS
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <tracenote.h>
#include <unistd.h>

#include "announce.h"
#include "file.h"
#include "own.h"

#define WRITER_POLL_MICROSECONDS 100

/* The lane has only a copy, since a forked child must not see what its parent loads later. */
static struct lane_modules modules;
static uint32_t next_number = 1;
static size_t paths_size = 1;
static bool has_started, is_own;

static void publish(struct lane_header *header)
{
	__atomic_add_fetch(&header->notices.module_changes, 1, __ATOMIC_SEQ_CST);
	memcpy(&header->modules, &modules, offsetof(struct lane_modules, items[modules.count]));
	memcpy(header->modules.paths, modules.paths, is_own ? paths_size : 0);
	__atomic_add_fetch(&header->notices.module_changes, 1, __ATOMIC_SEQ_CST);
}

static struct lane_header *make_lane(void)
{
	struct lane_header *header;

	if (!lane_file_is_safe_to_make())
		return NULL;
	header = is_own ? own_history_make(next_number) : NULL;
	is_own = header;
	header = header ? header : lane_file_make(0);
	if (!header)
		return NULL;
	publish(header);
	lane_file_use(header);
	for (uint32_t i = 0; is_own && i < modules.count; i++) {
		if (modules.items[i].address)
			own_history_select(header, &modules.items[i]);
	}
	return header;
}

static void count_fork(void)
{
	struct lane_header *header = *lane_process.header;

	if (header)
		__atomic_add_fetch(&header->notices.forks, 1, __ATOMIC_RELAXED);
}

static void start_in_child(void)
{
	const int saved_errno = errno;
	const uint64_t now = lane_now();
	struct lane_header *header;

	lane_thread = (struct lane_thread){ .suspend_count = lane_thread.suspend_count };
	for (uint32_t i = 0; i < modules.count; i++)
		modules.items[i].loaded_at = modules.items[i].address ? now : 0;
	header = make_lane();
	if (header)
		announce(header, false);
	errno = saved_errno;
}

static struct lane_module *find_module(const void *address, const uint64_t *hash)
{
	for (uint32_t i = 0; i < modules.count; i++) {
		struct lane_module *module = &modules.items[i];

		if (module->address == (uintptr_t)address && (!hash || module->hash == *hash))
			return module;
	}
	return NULL;
}

static int note_path_if_holding(struct dl_phdr_info *object, size_t size, void *context)
{
	struct lane_module *module = context;
	char path[PATH_MAX];
	bool holds = false;

	(void)size;
	for (size_t i = 0; i < object->dlpi_phnum; i++)
		holds |= module->address - object->dlpi_addr - object->dlpi_phdr[i].p_vaddr <
			 object->dlpi_phdr[i].p_memsz;
	if (holds && realpath(*object->dlpi_name ? object->dlpi_name : "/proc/self/exe", path) &&
	    paths_size + strlen(path) < sizeof(modules.paths)) {
		module->path = paths_size;
		paths_size = stpcpy(modules.paths + paths_size, path) + 1 - modules.paths;
	}
	return holds;
}

/* NULL if there is no room. */
static struct lane_module *add_module(struct lane_site *sites, size_t count, uint64_t hash)
{
	struct lane_module *module = find_module(NULL, &hash);

	if (!module || module->site_count != count) {
		if (modules.count == LANE_MAX_MODULES || next_number + count > LANE_MAX_SITES)
			return NULL;
		module = &modules.items[modules.count++];
		*module = (struct lane_module){ hash, .first_number = next_number, count };
		next_number += count;
	}
	module->address = (uintptr_t)sites;
	module->loaded_at = lane_now();
	for (size_t i = 0; i < count; i++)
		sites[i].number = module->first_number + i;
	if (is_own && !module->path)
		dl_iterate_phdr(note_path_if_holding, module);
	return module;
}

void tn_lane_add(char *sites, const char *sites_end, const char *names, const char *names_end)
{
	static const char *last_left_out;
	const int saved_errno = errno;
	const bool is_new_program = !has_started;
	struct lane_header *header = *lane_process.header;
	const struct lane_module *module;

	/* Each of a module's files calls this. */
	if (sites == sites_end || sites == last_left_out || find_module(sites, NULL))
		return;
	if (is_new_program) {
		has_started = true;
		is_own = !announce_is_wanted() && own_history_is_wanted();
		pthread_atfork(NULL, count_fork, start_in_child);
	}
	module = add_module((struct lane_site *)sites,
			    (sites_end - sites) / sizeof(struct lane_site),
			    lane_hash(lane_hash(LANE_HASH_START, sites, sites_end - sites), names,
				      names_end - names));
	modules.left_out += !module;
	last_left_out = module ? NULL : sites;
	if (header)
		publish(header);
	if (header && module && is_own)
		own_history_select(header, module);
	header = header ? header : make_lane();
	if (header)
		announce(header, is_new_program);
	errno = saved_errno;
}

/* Its sites keep their numbers, as other threads go on firing them while the process exits. */
void tn_lane_remove(const char *sites)
{
	struct lane_module *module = sites ? find_module(sites, NULL) : NULL;
	struct lane_header *header = *lane_process.header;
	uint64_t deadline = 0;

	if (!module)
		return;
	module->address = 0;
	if (!header)
		return;
	publish(header);
	while (__atomic_load_n(&header->is_writing, __ATOMIC_SEQ_CST) &&
	       lane_is_on(lane_read_gate(header)) && (!deadline || lane_now() < deadline)) {
		deadline = deadline ? deadline : lane_now() + NANOS_PER_SECOND;
		usleep(WRITER_POLL_MICROSECONDS);
	}
}
