#include "query/run/symbolizer.h"

#include <unistd.h>

#include "elf/demangle.h"
#include "elf/symbols.h"
#include "os/clock.h"
#include "process/process.h"
#include "util/hash.h"

#define MAX_FILES 512
/* Code made at run time is in no file, so a look for it finds nothing however often it is made. */
#define FRUITLESS_LOOK_PAUSE (100 * MILLISECOND)

struct symbolized_file {
	char *key; /* its inode and path */
	int fd;
	bool is_read;
	VECTOR(struct symbol) functions; /* by `address`, which here is the offset in the file */
	UT_hash_handle hh;
};

/* Shared, as a server may fork for each connection. */
struct address_space {
	struct buffer key; /* the numbers of each mapping */
	mapping_vector mappings;
	size_t users;
	size_t size; /* of all that it holds */
	UT_hash_handle hh;
};

struct symbolized_process {
	pid_t pid;
	struct address_space *space;
	uint64_t next_look; /* for an unknown address */
	UT_hash_handle hh;
};

/* Opens it too, if `thread` is not 0. */
static struct symbolized_file *find_file(struct symbolizer *symbolizer, pid_t thread,
					 const struct mapping *mapping)
{
	char *key = string_format("%ju %s", (uintmax_t)mapping->inode, mapping->path);
	struct symbolized_file *file;
	int fd = -1;

	HASH_FIND_STR(symbolizer->files, key, file);
	if (!file && thread && HASH_COUNT(symbolizer->files) < MAX_FILES)
		fd = process_open_mapping(thread, mapping);
	if (fd < 0) {
		free(key);
		return file;
	}
	file = memory_copy(&(struct symbolized_file){ key, fd }, sizeof(*file));
	HASH_ADD_KEYPTR(hh, symbolizer->files, key, strlen(key), file);
	return file;
}

static void free_space(struct address_space *space)
{
	buffer_free(&space->key);
	mappings_free(&space->mappings);
	free(space);
}

/* Takes over `mappings`. */
static struct address_space *enter_space(struct symbolizer *symbolizer, mapping_vector mappings)
{
	struct address_space *added =
		memory_copy(&(struct address_space){ .mappings = mappings }, sizeof(*added));
	struct address_space *space;

	vector_for_each(mapping, &mappings) {
		buffer_add(&added->key, mapping, offsetof(struct mapping, path));
		added->size += strlen(mapping->path) + 1;
	}
	added->size +=
		sizeof(*added) + added->key.capacity + mappings.capacity * sizeof(*mappings.items);
	HASH_FIND(hh, symbolizer->spaces, added->key.data, added->key.length, space);
	if (space) {
		free_space(added);
	} else {
		space = added;
		symbolizer->size += space->size;
		HASH_ADD_KEYPTR(hh, symbolizer->spaces, space->key.data, space->key.length, space);
	}
	space->users++;
	return space;
}

static void forget_process(struct symbolizer *symbolizer, struct symbolized_process *process)
{
	if (!--process->space->users) {
		symbolizer->size -= process->space->size;
		// NOLINTNEXTLINE(clang-analyzer-core.NullDereference)
		HASH_DEL(symbolizer->spaces, process->space);
		free_space(process->space);
	}
	symbolizer->size -= sizeof(*process);
	HASH_DEL(symbolizer->processes, process);
	free(process);
}

static struct symbolized_process *find_process(const struct symbolizer *symbolizer, pid_t pid)
{
	struct symbolized_process *process;

	// NOLINTNEXTLINE(clang-analyzer-unix.Malloc)
	HASH_FIND_INT(symbolizer->processes, &pid, process);
	return process;
}

/* The table is kept in the order of observation, so those that ended longest ago go first. */
static void move_process(struct symbolizer *symbolizer, pid_t pid, struct address_space *space)
{
	const size_t limit = symbolizer->limit ? symbolizer->limit : SYMBOLIZER_LIMIT;
	struct symbolized_process *process = find_process(symbolizer, pid);

	if (process)
		forget_process(symbolizer, process);
	process = memory_copy(&(struct symbolized_process){ pid, space }, sizeof(*process));
	HASH_ADD_INT(symbolizer->processes, pid, process);
	symbolizer->size += sizeof(*process);
	// NOLINTNEXTLINE(clang-analyzer-unix.Malloc)
	while (symbolizer->size > limit && HASH_COUNT(symbolizer->processes) > 1)
		forget_process(symbolizer, symbolizer->processes);
}

void symbolizer_observe(struct symbolizer *symbolizer, pid_t pid)
{
	const pid_t thread = pid > 0 ? process_live_thread(pid) : 0;
	mapping_vector mappings = { 0 };
	struct address_space *space;

	if (!thread || process_read_mappings(thread, &mappings) || !mappings.count) {
		mappings_free(&mappings);
		return;
	}
	space = enter_space(symbolizer, mappings);
	move_process(symbolizer, pid, space);
	vector_for_each(mapping, &space->mappings)
		find_file(symbolizer, thread, mapping);
}

/* Of several names for one function, the shortest comes last and is the one shown. */
static int compare_functions(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;

	return a->address != b->address ? compare_numbers(a->address, b->address)
					: compare_numbers(strlen(b->name), strlen(a->name));
}

static void read_functions(struct symbolized_file *file, const char *path)
{
	struct elf_file elf;
	struct error unused;

	file->is_read = true;
	if (elf_file_open(&elf, file->fd, path, &unused))
		return;
	vector_for_each(symbol, &elf_file_symbols(&elf)->symbols) {
		struct symbol function = *symbol;

		if (!symbol->is_function ||
		    !elf_file_offset(&elf, symbol->address, 1, PF_X, &function.address))
			continue;
		function.name = string_copy(symbol->name);
		vector_push(&file->functions, function);
	}
	vector_sort(&file->functions, compare_functions);
	elf_file_close(&elf);
}

static struct symbolized find_in_file(struct symbolized_file *file, const char *path,
				      uint64_t offset)
{
	size_t low = 0, high;
	struct symbol *function;

	if (!file->is_read)
		read_functions(file, path);
	for (high = file->functions.count; low < high;) {
		const size_t middle = low + (high - low) / 2;

		if (file->functions.items[middle].address <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	function = low ? &file->functions.items[low - 1] : NULL;
	if (!function || offset - function->address >= (function->size ? function->size : 1))
		return (struct symbolized){ .path = path };
	string_replace(&function->name, demangle_symbol(function->name, true));
	return (struct symbolized){ function->name, offset - function->address, path };
}

/* `path` is NULL unless the address is in a file that is open. */
static struct symbolized find_in_process(struct symbolizer *symbolizer,
					 const struct symbolized_process *process, uint64_t address)
{
	for (size_t i = 0; process && i < process->space->mappings.count; i++) {
		const struct mapping *mapping = &process->space->mappings.items[i];
		struct symbolized_file *file;

		if (address < mapping->start || address >= mapping->end)
			continue;
		file = find_file(symbolizer, 0, mapping);
		if (file)
			return find_in_file(file, mapping->path,
					    address - mapping->start + mapping->offset);
	}
	return (struct symbolized){ 0 };
}

struct symbolized symbolizer_find(struct symbolizer *symbolizer, pid_t pid, uint64_t address)
{
	struct symbolized_process *process = find_process(symbolizer, pid);
	struct symbolized found = find_in_process(symbolizer, process, address);

	if (found.path || (process && clock_now() < process->next_look))
		return found;
	symbolizer_observe(symbolizer, pid);
	process = find_process(symbolizer, pid);
	found = find_in_process(symbolizer, process, address);
	if (process && !found.path)
		process->next_look = clock_now() + FRUITLESS_LOOK_PAUSE;
	return found;
}

static void free_file(struct symbolized_file *file)
{
	vector_for_each(function, &file->functions)
		free(function->name);
	vector_free(&file->functions);
	close(file->fd);
	free(file->key);
	free(file);
}

void symbolizer_free(struct symbolizer *symbolizer)
{
	hash_release_all(symbolizer->processes, free);
	hash_release_all(symbolizer->spaces, free_space);
	hash_release_all(symbolizer->files, free_file);
}
