#include "kernel/kernel_types.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/file.h"

/* An index of every type would take longer to page in than to use, so it has one in 16. */
#define INDEX_STEP 16
#define PREFETCH_DISTANCE 2048

/* Before Linux 6.16 the file cannot be mapped. */
static void *map_or_read(int fd, size_t size)
{
	void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);

	if (bytes != MAP_FAILED)
		return bytes;
	bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
		     -1, 0);
	if (bytes == MAP_FAILED || file_read_fully(fd, bytes, size) == (ssize_t)size)
		return bytes;
	munmap(bytes, size);
	errno = EIO;
	return MAP_FAILED;
}

/* The bytes that follow a type's header, by its kind. */
static const struct {
	uint8_t once;
	uint8_t each_item;
} extras[] = {
	[BTF_KIND_INT] = { .once = sizeof(uint32_t) },
	[BTF_KIND_ARRAY] = { .once = sizeof(struct btf_array) },
	[BTF_KIND_STRUCT] = { .each_item = sizeof(struct btf_member) },
	[BTF_KIND_UNION] = { .each_item = sizeof(struct btf_member) },
	[BTF_KIND_ENUM] = { .each_item = sizeof(struct btf_enum) },
	[BTF_KIND_FUNC_PROTO] = { .each_item = sizeof(struct btf_param) },
	[BTF_KIND_VAR] = { .once = sizeof(struct btf_var) },
	[BTF_KIND_DATASEC] = { .each_item = sizeof(struct btf_var_secinfo) },
	[BTF_KIND_DECL_TAG] = { .once = sizeof(struct btf_decl_tag) },
	[BTF_KIND_ENUM64] = { .each_item = sizeof(struct btf_enum64) },
};

static const struct btf_type *type_after(const struct btf_type *type)
{
	return (const void *)((const char *)(type + 1) + extras[btf_kind(type)].once +
			      (size_t)extras[btf_kind(type)].each_item * btf_vlen(type));
}

/* It stops at a kind that is newer than the table. */
static void make_index(struct kernel_types *types, const void *first, const void *end)
{
	uint32_t count = 0;

	for (const struct btf_type *type = first;
	     (const void *)type < end && btf_kind(type) < ARRAY_SIZE(extras);
	     type = type_after(type)) {
		__builtin_prefetch((const char *)type + PREFETCH_DISTANCE);
		if (count++ % INDEX_STEP == 0)
			vector_push(&types->index, type);
		if (btf_is_struct(type) && type->name_off)
			vector_push(&types->structures, type);
	}
	types->count = count;
}

struct kernel_types *kernel_types_open(void)
{
	const int fd = open("/sys/kernel/btf/vmlinux", O_RDONLY | O_CLOEXEC);
	const struct btf_header *header;
	struct kernel_types *types;
	struct stat status;
	const char *first;

	if (fd < 0)
		return NULL;
	header = fstat(fd, &status) ? MAP_FAILED : map_or_read(fd, status.st_size);
	close(fd);
	if (header == MAP_FAILED)
		return NULL;
	types = memory_zeroed(1, sizeof(*types));
	types->bytes = (const char *)header;
	types->size = status.st_size;
	first = types->bytes + header->hdr_len + header->type_off;
	types->names = types->bytes + header->hdr_len + header->str_off;
	make_index(types, first, first + header->type_len);
	return types;
}

void kernel_types_close(struct kernel_types *types)
{
	if (!types)
		return;
	munmap((void *)types->bytes, types->size);
	vector_free(&types->index);
	vector_free(&types->structures);
	free(types);
}

/* NULL for void, which is 0. */
static const struct btf_type *type_by_id(const struct kernel_types *types, uint32_t id)
{
	const struct btf_type *type;

	if (id - 1 >= types->count)
		return NULL;
	type = types->index.items[(id - 1) / INDEX_STEP];
	for (uint32_t left = (id - 1) % INDEX_STEP; left; left--)
		type = type_after(type);
	return type;
}

const struct btf_type *kernel_types_plain(const struct kernel_types *types, uint32_t id)
{
	const struct btf_type *type = type_by_id(types, id);

	while (type && (btf_is_mod(type) || btf_is_typedef(type)))
		type = type_by_id(types, type->type);
	return type;
}

static const struct btf_type *find_structure(const struct kernel_types *types, const char *name)
{
	vector_for_each(type, &types->structures) {
		const char *own = types->names + (*type)->name_off;

		if (*own == *name && strcmp(own, name) == 0)
			return *type;
	}
	return NULL;
}

struct kernel_member kernel_types_member(const struct kernel_types *types,
					 const struct btf_type *whole, const char *name)
{
	for (uint32_t i = 0; whole && btf_is_composite(whole) && i < btf_vlen(whole); i++) {
		const struct btf_member *each = &btf_members(whole)[i];
		const char *own = types->names + each->name_off;
		struct kernel_member found = { 0 };

		if (!*own)
			found = kernel_types_member(types, kernel_types_plain(types, each->type),
						    name);
		else if (strcmp(own, name) == 0)
			found = (struct kernel_member){ kernel_types_plain(types, each->type), 0,
							btf_member_bitfield_size(whole, i) };
		found.bit_offset += btf_member_bit_offset(whole, i);
		if (found.type)
			return found;
	}
	return (struct kernel_member){ 0 };
}

int64_t kernel_types_offset(const struct kernel_types *types, const char *structure,
			    const char *path)
{
	struct kernel_member member = { find_structure(types, structure) };
	char *names = string_copy(path), *rest = names;
	int64_t offset = 0;

	while (rest) {
		member = kernel_types_member(types, member.type, strsep(&rest, "."));
		offset += member.bit_offset / CHAR_BIT;
	}
	free(names);
	return member.type ? offset : -ENOENT;
}

int64_t kernel_types_size(const struct kernel_types *types, const char *structure)
{
	const struct btf_type *type = find_structure(types, structure);

	return type ? (int64_t)type->size : -ENOENT;
}

int kernel_types_id(const struct kernel_types *types, uint32_t kind, const char *name)
{
	const struct btf_type *type = type_by_id(types, 1);

	for (uint32_t id = 1; id <= types->count; id++, type = type_after(type)) {
		if (btf_kind(type) == kind && strcmp(types->names + type->name_off, name) == 0)
			return (int)id;
	}
	return -ENOENT;
}
