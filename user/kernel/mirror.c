#include "kernel/mirror.h"

#include <sys/mman.h>

#include "kernel/kernel_types.h"
#include "kernel/typed_hook.h"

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
		struct kernel_member member;
		int id;
	} *members = memory_zeroed(btf_vlen(own) + 1, sizeof(*members));
	int id;

	for (uint32_t i = 0; i < btf_vlen(own); i++) {
		const struct btf_member *each = &btf_members(own)[i];

		members[i].name = btf__name_by_offset(mirroring->program, each->name_off);
		members[i].member = kernel_types_member(mirroring->types, real, members[i].name);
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
			      kernel_types_plain(mirroring->types, btf_array(real)->type));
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
		result = result ? result : typed_hook_set(types, program);
	}
	kernel_types_close(types);
	result = result ? result : bpf_object__load_skeleton(skeleton);
	file_close(&mirror->fd);
	return result;
}
