#include "store/process_names.h"

#define MAX_ENDED 8192

struct process_name {
	uint32_t pid;
	char *command; /* or NULL */
	bool has_records;
	bool has_ended;
	UT_hash_handle hh;
};

static struct process_name *find(const struct process_names *names, uint32_t pid)
{
	struct process_name *name;

	HASH_FIND_INT(names->by_pid, &pid, name);
	return name;
}

bool process_names_has_records(const struct process_names *names, uint32_t pid)
{
	const struct process_name *name = find(names, pid);

	return name && name->has_records;
}

const char *process_names_get(const struct process_names *names, uint32_t pid)
{
	const struct process_name *name = find(names, pid);

	return name ? name->command : NULL;
}

static struct process_name *find_or_add(struct process_names *names, uint32_t pid)
{
	struct process_name *name = find(names, pid);

	if (!name) {
		name = memory_copy(&(struct process_name){ pid }, sizeof(*name));
		HASH_ADD_INT(names->by_pid, pid, name);
	}
	return name;
}

void process_names_set(struct process_names *names, uint32_t pid, const char *command)
{
	struct process_name *name = find_or_add(names, pid);

	string_replace(&name->command, string_copy(command));
	names->ended_count -= name->has_ended;
	name->has_ended = false;
}

void process_names_use(struct process_names *names, uint32_t pid)
{
	find_or_add(names, pid)->has_records = true;
}

static void free_name(struct process_name *name)
{
	free(name->command);
	free(name);
}

/*
 * Keeps the latest half of those with records, and at most a few without, whose records may come.
 */
static void forget_some(struct process_names *names)
{
	struct process_name *name, *next;
	size_t with_records = 0, later = names->ended_count;

	for (name = names->by_pid; name; name = name->hh.next)
		with_records += name->has_ended && name->has_records;
	HASH_ITER(hh, names->by_pid, name, next) {
		if (!name->has_ended || later-- <= MAX_ENDED / 8 ||
		    (name->has_records && with_records-- <= MAX_ENDED / 2))
			continue;
		/*
		 * NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it takes the next entry for the freed
		 * one
		 */
		HASH_DEL(names->by_pid, name);
		free_name(name);
		names->ended_count--;
	}
}

void process_names_end(struct process_names *names, uint32_t pid)
{
	struct process_name *name = find_or_add(names, pid);

	HASH_DEL(names->by_pid, name);
	HASH_ADD_INT(names->by_pid, pid, name);
	names->ended_count += !name->has_ended;
	name->has_ended = true;
	if (names->ended_count == MAX_ENDED)
		forget_some(names);
}

void process_names_add_ended(const struct process_names *names, process_vector *ended)
{
	for (const struct process_name *name = names->by_pid; name; name = name->hh.next) {
		if (name->has_ended && name->has_records && name->command)
			vector_push(ended, (struct traced_process){ name->pid,
								    string_copy(name->command) });
	}
}

void process_names_free(struct process_names *names)
{
	hash_release_all(names->by_pid, free_name);
}
