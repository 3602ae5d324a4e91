#include "kernel/kernel_types.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/file.h"
#include "util/vector.h"

/* An index of every type would take longer to page in than to use, so it has one in 16. */
#define INDEX_STEP 16
#define PREFETCH_DISTANCE 2048
#define HOOK_NAME_SIZE 64

struct kernel_types {
	const char *bytes;
	size_t size;
	const char *names;
	uint32_t count;
	VECTOR(const struct btf_type *) index;
	VECTOR(const struct btf_type *) structures;
};

struct member {
	const struct btf_type *type; /* NULL if there is none */
	uint32_t bit_offset;
	uint32_t bit_width;
};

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

/* The type without its qualifiers and typedefs. */
static const struct btf_type *plain_type(const struct kernel_types *types, uint32_t id)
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

/* Searches anonymous members too. */
static struct member find_member(const struct kernel_types *types, const struct btf_type *whole,
				 const char *name)
{
	for (uint32_t i = 0; whole && btf_is_composite(whole) && i < btf_vlen(whole); i++) {
		const struct btf_member *each = &btf_members(whole)[i];
		const char *own = types->names + each->name_off;
		struct member found = { 0 };

		if (!*own)
			found = find_member(types, plain_type(types, each->type), name);
		else if (strcmp(own, name) == 0)
			found = (struct member){ plain_type(types, each->type), 0,
						 btf_member_bitfield_size(whole, i) };
		found.bit_offset += btf_member_bit_offset(whole, i);
		if (found.type)
			return found;
	}
	return (struct member){ 0 };
}

int64_t kernel_types_offset(const struct kernel_types *types, const char *structure,
			    const char *path)
{
	struct member member = { find_structure(types, structure) };
	char *names = string_copy(path), *rest = names;
	int64_t offset = 0;

	while (rest) {
		member = find_member(types, member.type, strsep(&rest, "."));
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

/* ---- Mirrors ---- */

struct mirroring {
	struct kernel_types *types;
	const struct btf *program;
	struct btf *mirror;
	int index_type;
};

/* A structure that the program declares. */
struct declared {
	const char *name;
	const struct btf_type *type;
};

static const struct btf_type *program_type(const struct mirroring *mirroring, uint32_t id)
{
	const struct btf_type *type = btf__type_by_id(mirroring->program, id);

	while (btf_is_mod(type) || btf_is_typedef(type))
		type = btf__type_by_id(mirroring->program, type->type);
	return type;
}

static int mirror_type(struct mirroring *mirroring, const struct btf_type *own,
		       const struct btf_type *real);

/* A member that the kernel lacks is left out, for libbpf to report if a program reads it. */
static int mirror_structure(struct mirroring *mirroring, const char *name,
			    const struct btf_type *own, const struct btf_type *real)
{
	struct mirrored {
		const char *name;
		struct member member;
		int id;
	} *members = memory_zeroed(btf_vlen(own) + 1, sizeof(*members));
	int id;

	for (uint32_t i = 0; i < btf_vlen(own); i++) {
		const struct btf_member *each = &btf_members(own)[i];

		members[i].name = btf__name_by_offset(mirroring->program, each->name_off);
		members[i].member = find_member(mirroring->types, real, members[i].name);
		members[i].id = mirror_type(mirroring, program_type(mirroring, each->type),
					    members[i].member.type);
	}
	id = btf__add_struct(mirroring->mirror, name, real->size);
	for (uint32_t i = 0; id > 0 && i < btf_vlen(own); i++) {
		if (members[i].id > 0)
			btf__add_field(mirroring->mirror, members[i].name, members[i].id,
				       members[i].member.bit_offset, members[i].member.bit_width);
	}
	free(members);
	return id;
}

/* Returns its id in the mirror, or at most 0 if the two types are of different kinds. */
static int mirror_type(struct mirroring *mirroring, const struct btf_type *own,
		       const struct btf_type *real)
{
	int element;

	if (!real)
		return 0;
	if (btf_is_ptr(own) && btf_is_ptr(real))
		return btf__add_ptr(mirroring->mirror, 0);
	if (btf_is_composite(own) && btf_is_composite(real))
		return mirror_structure(mirroring, NULL, own, real);
	if (btf_is_int(own) && btf_is_int(real))
		return btf__add_int(mirroring->mirror, "number", real->size,
				    btf_int_encoding(real));
	if (!btf_is_array(own) || !btf_is_array(real))
		return 0;
	element = mirror_type(mirroring, program_type(mirroring, btf_array(own)->type),
			      plain_type(mirroring->types, btf_array(real)->type));
	return element > 0 ? btf__add_array(mirroring->mirror, mirroring->index_type, element,
					    btf_array(real)->nelems)
			   : element;
}

static int compare_names(const void *left, const void *right)
{
	const char *a = ((const struct declared *)left)->name;
	const char *b = ((const struct declared *)right)->name;

	return *a - *b ?: strcmp(a, b);
}

/* One of the program's own structures may share a name with the kernel's, which does no harm. */
static void mirror_all(struct mirroring *mirroring)
{
	VECTOR(struct declared) declared = { 0 };

	mirroring->index_type = btf__add_int(mirroring->mirror, "index", sizeof(int), 0);
	for (uint32_t id = 1; id < btf__type_cnt(mirroring->program); id++) {
		const struct btf_type *own = btf__type_by_id(mirroring->program, id);
		const char *name = btf__name_by_offset(mirroring->program, own->name_off);

		if (btf_is_struct(own) && *name)
			vector_push(&declared, (struct declared){ name, own });
	}
	vector_sort(&declared, compare_names);
	vector_for_each(real, &mirroring->types->structures) {
		const struct declared key = { mirroring->types->names + (*real)->name_off };
		const struct declared *own = declared.count
						     ? bsearch(&key, declared.items, declared.count,
							       sizeof(key), compare_names)
						     : NULL;

		if (own)
			mirror_structure(mirroring, own->name, own->type, *real);
	}
	vector_free(&declared);
}

static int write_mirror(struct kernel_types *types, const struct btf *program, int fd)
{
	struct mirroring mirroring = { types, program, btf__new_empty() };
	const void *bytes = NULL;
	uint32_t size = 0;
	int result;

	if (mirroring.mirror) {
		mirror_all(&mirroring);
		bytes = btf__raw_data(mirroring.mirror, &size);
	}
	result = bytes ? file_write_all(fd, bytes, size) : errno_code();
	btf__free(mirroring.mirror);
	return result;
}

/* ---- Hooks ---- */

/*
 * These programs are loaded with the id of their hook's type. libbpf parses all the kernel's types
 * to find that, unless the program has an attach_prog_fd. So set_hook puts the id in that field,
 * and move_hook_id moves it to its own just before the load.
 */
static const struct hook_kind {
	const char *section;
	const char *type_prefix;
	enum bpf_attach_type attach_type;
	uint32_t type_kind;
} hook_kinds[] = {
	{ "iter/", "bpf_iter_", BPF_TRACE_ITER, BTF_KIND_FUNC },
	{ "tp_btf/", "btf_trace_", BPF_TRACE_RAW_TP, BTF_KIND_TYPEDEF },
};

static int move_hook_id(struct bpf_program *program, struct bpf_prog_load_opts *options,
			long unused)
{
	(void)program, (void)unused;
	options->attach_btf_id = options->attach_prog_fd;
	options->attach_prog_fd = 0;
	return 0;
}

static int attach_hook(const struct bpf_program *program, long unused, struct bpf_link **link)
{
	(void)unused;
	*link = bpf_program__expected_attach_type(program) == BPF_TRACE_ITER
			? bpf_program__attach_iter(program, NULL)
			: bpf_program__attach_trace(program);
	return *link ? 0 : errno_code();
}

__attribute__((constructor)) static void register_hook_kinds(void)
{
	LIBBPF_OPTS(libbpf_prog_handler_opts, options, .prog_prepare_load_fn = move_hook_id,
		    .prog_attach_fn = attach_hook);

	for (size_t i = 0; i < ARRAY_SIZE(hook_kinds); i++)
		libbpf_register_prog_handler(hook_kinds[i].section, BPF_PROG_TYPE_TRACING,
					     hook_kinds[i].attach_type, &options);
}

static int find_id(const struct kernel_types *types, uint32_t kind, const char *name)
{
	const struct btf_type *type = type_by_id(types, 1);

	for (uint32_t id = 1; id <= types->count; id++, type = type_after(type)) {
		if (btf_kind(type) == kind && strcmp(types->names + type->name_off, name) == 0)
			return (int)id;
	}
	return -ENOENT;
}

static int set_hook(const struct kernel_types *types, struct bpf_program *program)
{
	const char *section = bpf_program__section_name(program);

	for (size_t i = 0; bpf_program__autoload(program) && i < ARRAY_SIZE(hook_kinds); i++) {
		const struct hook_kind *kind = &hook_kinds[i];
		const size_t length = strlen(kind->section);
		char name[HOOK_NAME_SIZE];
		int id;

		if (strncmp(section, kind->section, length) != 0)
			continue;
		snprintf(name, sizeof(name), "%s%s", kind->type_prefix, section + length);
		id = find_id(types, kind->type_kind, name);
		return id < 0 ? id : bpf_program__set_attach_target(program, id, NULL);
	}
	return 0;
}

/* ---- Loading ---- */

const struct bpf_object_open_opts *mirror_begin(struct mirror *mirror)
{
	mirror->fd = memfd_create("tracenote-types", MFD_CLOEXEC);
	mirror->path = file_descriptor_path(mirror->fd);
	mirror->options = (struct bpf_object_open_opts){ .sz = sizeof(mirror->options),
							 .btf_custom_path = mirror->path.text };
	return &mirror->options;
}

int mirror_abandon(struct mirror *mirror, int failure)
{
	file_close(&mirror->fd);
	return failure;
}

int mirror_load(struct mirror *mirror, struct bpf_object_skeleton *skeleton)
{
	struct kernel_types *types = kernel_types_open();
	struct bpf_program *program;
	int result = types ? write_mirror(types, bpf_object__btf(*skeleton->obj), mirror->fd)
			   : errno_code();

	bpf_object__for_each_program(program, *skeleton->obj)
	{
		result = result ? result : set_hook(types, program);
	}
	kernel_types_close(types);
	result = result ? result : bpf_object__load_skeleton(skeleton);
	file_close(&mirror->fd);
	return result;
}
