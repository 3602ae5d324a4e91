#include "follow/dispatch.h"

#include <sys/wait.h>
#include <time.h>

#define LONG_NOP_FIRST_BYTE 0x66
/* A close can wait seconds for the kernel's locks, but another tracer may keep a nop for good. */
#define RESTORE_TIMEOUT (5 * SECOND)
#define RESTORE_POLL_PERIOD MILLISECOND

typedef VECTOR(uint64_t) address_vector;

static void list_long_nops(const struct object *object, const struct mapping *mapping,
			   address_vector *addresses)
{
	vector_for_each(site, &object->sites) {
		/* The long nop is one byte after the site. */
		const uint64_t distance = (*site)->offset + 1 - mapping->offset;

		if ((*site)->has_long_nop && distance < mapping->end - mapping->start)
			vector_push(addresses, mapping->start + distance);
	}
}

/*
 * Links are closed in the background, and the kernel restores the code early in a close. The loop
 * must run, as it starts each batch of closes when the one before has ended.
 */
static bool wait_until_restored(struct loop *loop, pid_t thread, const address_vector *addresses)
{
	const uint64_t deadline = clock_now() + RESTORE_TIMEOUT;
	uint8_t byte;

	vector_for_each(address, addresses) {
		while (clock_now() < deadline && process_read_memory(thread, *address, &byte, 1) &&
		       byte != LONG_NOP_FIRST_BYTE) {
			nanosleep(&(struct timespec){ .tv_nsec = RESTORE_POLL_PERIOD }, NULL);
			loop_run_nested(loop);
		}
	}
	return clock_now() < deadline;
}

void dispatch_avoid_long_nops(const struct followed_objects *objects, pid_t thread,
			      const mapping_vector *mappings)
{
	mapped_vector attached = { 0 };
	address_vector addresses = { 0 };

	vector_for_each(mapping, mappings) {
		const struct object *object = file_set_object_of(&objects->files, mapping);
		const size_t count = addresses.count;

		if (object)
			list_long_nops(object, mapping, &addresses);
		if (addresses.count == count)
			continue;
		catalog_avoid_long_nops(objects->options->catalog, object);
		if (objects_was_attached_after(objects, object, 0))
			vector_push(&attached, (struct mapped_object){ object });
	}
	if (attached.count) {
		follower_emit(objects->options, mapped, 0, &attached);
		if (!wait_until_restored(objects->options->loop, thread, &addresses))
			follower_emit(
				objects->options, warn,
				"a process may use Syscall User Dispatch, and still has a probe on a 10-byte nop, which can kill it; give every tracer on it --no-long-nop");
	}
	vector_free(&addresses);
	vector_free(&attached);
}

void dispatch_explain_death(const struct follower_options *options, pid_t pid, int status)
{
	struct error error;

	if (!options->features->long_nop || !WIFSIGNALED(status) || WTERMSIG(status) != SIGSYS)
		return;
	error_describe(
		&error,
		"process %d died of SIGSYS, which a probe causes if Syscall User Dispatch was turned on unseen; trace it with --no-long-nop",
		pid);
	follower_emit(options, warn, error.text);
}
