#include "lane/claim.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/param.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "lane/threads.h"
#include "process/facts.h"

/* Offsets of bytes to lock in the lane's file. The kernel drops the locks if the tracer dies. */
enum lock {
	GUESTS_LOCK,
	OWNER_LOCK,
};

static bool lock(const struct lane *lane, enum lock which, short type)
{
	return fcntl(lane->file.fd, F_OFD_SETLK, &(struct flock){ type, SEEK_SET, which, 1 }) == 0;
}

static bool has_guest(const struct lane *lane)
{
	struct flock other = { F_WRLCK, SEEK_SET, GUESTS_LOCK, 1 };

	return fcntl(lane->file.fd, F_OFD_GETLK, &other) || other.l_type != F_UNLCK;
}

/* A guest takes its lock before it sets the mark, so one that comes in between is seen. */
bool claim_check_guest(const struct lane *lane, const struct lane_header *header)
{
	if (!header->gate.has_guest || has_guest(lane))
		return header->gate.has_guest;
	lane_file_set(&lane->file, gate.has_guest, false);
	return has_guest(lane) && lane_file_set(&lane->file, gate.has_guest, true) == 0;
}

static uint64_t room_for(const struct lane *lane, const struct lane_header *header)
{
	struct statfs system;

	return fstatfs(lane->file.fd, &system) || !system.f_blocks
		       ? header->mapped_size
		       : MIN(header->mapped_size,
			     system.f_bavail * system.f_bsize / LANE_FREE_ROOM_DIVISOR);
}

/* The counters never move: a thread may still be in a hit that it began under the last tracer. */
static struct lane_layout choose_layout(const struct lane *lane, const struct lane_header *header,
					const struct claim_terms *terms)
{
	struct lane_layout layout = {
		MAX(terms->cpu_count, header->has_rseq ? 1 : LANE_MIN_LOCKED_RINGS),
		header->layout.site_limit,
		MAX(terms->ring_size, LANE_MIN_RING_SIZE) / sizeof(uint64_t)
	};
	const uint64_t room = room_for(lane, header);
	uint32_t site_count = 0;

	for (uint32_t i = 0; i < header->modules.count; i++)
		site_count += MIN(header->modules.items[i].site_count, LANE_MAX_SITES);
	if (!layout.site_limit)
		layout.site_limit = lane_choose_site_limit(site_count);
	while (layout.ring_words && lane_data_offset(&layout, layout.ring_count) > room)
		layout.ring_words /= 2;
	return layout;
}

/* The memory is allocated now, so that it is the tracer's cgroup that pays for it. */
static int allocate(const struct lane_file *file, const struct lane_layout *layout,
		    uint32_t used_rings)
{
	const uint64_t last_row = lane_row_offset(layout, layout->ring_count);
	const uint64_t end = lane_data_offset(layout, layout->ring_count);

	return lane_file_allocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
				  LANE_DESTINATIONS, LANE_MAX_SITES)
		       ?: lane_file_allocate(file, 0, 0, lane_row_offset(layout, used_rings))
		       ?: lane_file_allocate(file, 0, last_row,
					     lane_data_offset(layout, used_rings) - last_row)
		       ?: lane_file_allocate(file, 0, end - 1, 1);
}

static int set_up(struct claim *claim, struct lane *lane, const struct lane_header *header,
		  const struct claim_terms *terms)
{
	const struct lane_layout layout = choose_layout(lane, header, terms);
	const struct lane_file *file = &lane->file;
	int result = lane_layout_is_valid(&layout) ? 0 : -ENOSPC;

	result = result ? result : lane_file_set(file, gate.mode, 0);
	result = result ? result
			: allocate(file, &layout,
				   header->has_rseq ? terms->online_end : layout.ring_count);
	result = result ? result
			: lane_file_write(file, offsetof(struct lane_header, layout), &layout,
					  sizeof(layout));
	if (result)
		return result;
	claim->entry = robust_add(terms->robust, file);
	if (!claim->entry)
		return -EMFILE;
	lane_reader_open(&lane->reader, file, &layout);
	if (header->layout.site_limit)
		lane_reader_skip_all(&lane->reader);
	lane->cpu_count = terms->cpu_count;
	lane->uses_clock = !terms->features->steady_counter;
	lane->is_polled = !terms->features->has_bpf;
	lane->shifts = process_clock_shifts(lane->pid);
	return lane_file_set(file, is_writing, false) ?: lane_file_set(file, gate.owner, gettid());
}

/*
 * Why the lane cannot be used, or NULL. The library has fallbacks for a lack of rseq or of a steady
 * counter, but uprobes are safer, so with BPF either lack is an obstacle.
 */
static const char *find_obstacle(const struct lane *lane, const struct lane_header *header,
				 const struct features *features)
{
	if (header->gate.mode & LANE_IS_OWN)
		return "it keeps its own history; save that with `tracenote snap`, or start it without TRACENOTE_OPTIONS";
	if (process_status_field(lane->pid, "Seccomp") == SECCOMP_MODE_STRICT)
		return "seccomp's strict mode forbids it to read the time; run as root";
	if (features->has_bpf && !header->has_rseq)
		return "it has no rseq";
	if (features->has_bpf && !features->steady_counter)
		return "the CPU's counter is not steady";
	/* A filter that the tracer has too, as in a container, plainly allows the call. */
	if (!features->steady_counter && process_status_field(lane->pid, "Seccomp_filters") >
						 process_status_field(getpid(), "Seccomp_filters"))
		return "the CPU's counter is not steady, and its seccomp filter may forbid clock_gettime; run as root";
	return NULL;
}

void claim_take(struct claim *claim, struct lane *lane, const struct lane_header *header,
		const struct claim_terms *terms, struct error *error)
{
	const char *obstacle = find_obstacle(lane, header, terms->features);
	int result;

	if (obstacle) {
		error_describe(error, "%s", obstacle);
		return;
	}
	if (!lock(lane, OWNER_LOCK, F_WRLCK)) {
		error_describe(error, "another recorder has it; detach that one, or run as root");
		if (claim->role == ROLE_NONE && terms->features->has_bpf &&
		    lock(lane, GUESTS_LOCK, F_RDLCK) &&
		    lane_file_set(&lane->file, gate.has_guest, true) == 0)
			claim->role = ROLE_GUEST;
		return;
	}
	result = set_up(claim, lane, header, terms);
	if (!result) {
		lock(lane, GUESTS_LOCK, F_UNLCK);
		claim->role = ROLE_OWNER;
		return;
	}
	claim_release(claim, lane, terms);
	lane_reader_close(&lane->reader);
	lock(lane, OWNER_LOCK, F_UNLCK);
	error_describe(error, "its rings cannot be made: %s; lower --ring-size, or run as root",
		       strerror(-result));
}

void claim_release(struct claim *claim, const struct lane *lane, const struct claim_terms *terms)
{
	const struct lane_layout *layout = &lane->reader.layout;

	if (!claim->entry)
		return;
	robust_remove(terms->robust, claim->entry);
	claim->entry = NULL;
	lane_file_allocate(&lane->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			   lane_data_offset(layout, 0),
			   lane_data_offset(layout, layout->ring_count) -
				   lane_data_offset(layout, 0));
}
