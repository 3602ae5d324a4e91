/* An entry is a private page, followed by a mapping of the header that only the kernel touches. */
#include "lane/robust.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

struct robust_list *robust_add(struct robust_lanes *lanes, const struct lane_file *file)
{
	const size_t page = getpagesize();
	struct robust_list *entry;

	if (!lanes->head.list.next) {
		lanes->head = (struct robust_list_head){ { &lanes->head.list },
							 (long)(page + offsetof(struct lane_header,
										gate.owner)) };
		if (syscall(SYS_set_robust_list, &lanes->head, sizeof(lanes->head)))
			lanes->count = ROBUST_LIST_LIMIT;
	}
	if (lanes->count == ROBUST_LIST_LIMIT)
		return NULL;
	entry = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (entry == MAP_FAILED)
		return NULL;
	if (mmap((char *)entry + page, page, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
		 file->fd, 0) == MAP_FAILED) {
		munmap(entry, 2 * page);
		return NULL;
	}
	/* The mapping holds the file's locks, which must not outlive the tracer in a child. */
	madvise(entry, 2 * page, MADV_DONTFORK);
	entry->next = lanes->head.list.next;
	__atomic_store_n(&lanes->head.list.next, entry, __ATOMIC_RELEASE);
	lanes->count++;
	return entry;
}

void robust_remove(struct robust_lanes *lanes, struct robust_list *entry)
{
	struct robust_list *before = &lanes->head.list;

	while (before->next != entry)
		before = before->next;
	__atomic_store_n(&before->next, entry->next, __ATOMIC_RELEASE);
	munmap(entry, 2 * (size_t)getpagesize());
	lanes->count--;
}

void robust_end(struct robust_lanes *lanes)
{
	if (lanes->head.list.next)
		syscall(SYS_set_robust_list, NULL, sizeof(lanes->head));
}
