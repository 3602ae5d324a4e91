#include "query/tree/btf.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <glob.h>
#include <sys/param.h>
#include <unistd.h>

#define MAX_MODULE_NAME 64

static void add_unit(struct kernel_btf *kernel, const char *name, struct btf *btf)
{
	struct btf_unit unit = { NULL, btf };

	if (!btf)
		return;
	unit.name = source_keep(kernel->source, string_copy(name));
	unit.types = source_allocate(kernel->source, btf__type_cnt(btf), sizeof(struct type *));
	unit.first_id = btf__base_btf(btf) ? btf__type_cnt(btf__base_btf(btf)) : 1;
	vector_push(&kernel->units, source_keep(kernel->source, memory_copy(&unit, sizeof(unit))));
}

static void add_modules(struct kernel_btf *kernel)
{
	glob_t found;

	kernel->has_sought_modules = true;
	if (glob("/sys/kernel/btf/*", 0, NULL, &found))
		return;
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *name = basename(found.gl_pathv[i]);

		if (strcmp(name, kernel->units.items[0]->name) != 0)
			add_unit(kernel, name,
				 btf__load_module_btf(name, kernel->units.items[0]->btf));
	}
	globfree(&found);
}

struct btf_unit *kernel_btf_unit(struct kernel_btf *kernel, size_t index)
{
	if (kernel->source && !kernel->has_sought_kernel)
		add_unit(kernel, "vmlinux", btf__load_vmlinux_btf());
	kernel->has_sought_kernel = true;
	if (index && kernel->units.count && !kernel->has_sought_modules)
		add_modules(kernel);
	return index < kernel->units.count ? kernel->units.items[index] : NULL;
}

uint32_t kernel_btf_find(struct kernel_btf *kernel, uint32_t kind, const char *name,
			 struct btf_unit **unit)
{
	for (size_t i = 0; (*unit = kernel_btf_unit(kernel, i)); i++) {
		const struct btf *btf = (*unit)->btf;

		for (uint32_t id = (*unit)->first_id; id < btf__type_cnt(btf); id++) {
			const struct btf_type *type = btf__type_by_id(btf, id);

			if (btf_kind(type) == kind &&
			    strcmp(btf__name_by_offset(btf, type->name_off), name) == 0)
				return id;
		}
	}
	return 0;
}

static struct named_constant enumerator_at(const struct btf *btf, const struct btf_type *type,
					   size_t index)
{
	if (btf_is_enum64(type))
		return (struct named_constant){ btf__name_by_offset(
							btf, btf_enum64(type)[index].name_off),
						btf_enum64_value(&btf_enum64(type)[index]) };
	return (struct named_constant){ btf__name_by_offset(btf, btf_enum(type)[index].name_off),
					btf_kflag(type) ? (uint64_t)btf_enum(type)[index].val
							: (uint32_t)btf_enum(type)[index].val };
}

static const struct enumeration *convert_enumerators(struct source *source, const struct btf *btf,
						     const struct btf_type *from)
{
	struct named_constant *items = source_allocate(source, btf_vlen(from), sizeof(*items));
	const struct enumeration made = { items, btf_vlen(from), true };

	for (size_t i = 0; i < made.count; i++)
		items[i] = enumerator_at(btf, from, i);
	return source_keep(source, memory_copy(&made, sizeof(made)));
}

/* A bit field is read in a unit of its own type, or from its first byte if it straddles two. */
static void convert_members(struct kernel_btf *kernel, struct btf_unit *unit,
			    const struct btf_type *from, struct type *type)
{
	struct field *fields = source_allocate(kernel->source, btf_vlen(from), sizeof(*fields));

	type->fields = fields;
	for (uint32_t i = 0; i < btf_vlen(from); i++) {
		const struct btf_member *member = &btf_members(from)[i];
		const char *name = btf__name_by_offset(unit->btf, member->name_off);
		const struct type *own = kernel_btf_type(kernel, unit, member->type);
		const uint32_t bit = btf_member_bit_offset(from, i),
			       width = btf_member_bitfield_size(from, i);
		const uint32_t step =
			width && bit % (8 * own->size) + width <= 8 * own->size ? 8 * own->size : 8;

		if (*name || own->form == FORM_STRUCT)
			fields[type->count++] =
				(struct field){ *name ? name : NULL, own, bit / step * step / 8,
						bit % step, width };
	}
}

static const struct type *convert_array(struct kernel_btf *kernel, struct btf_unit *unit,
					const struct btf_type *from)
{
	return type_array(kernel->source, kernel_btf_type(kernel, unit, btf_array(from)->type),
			  btf_array(from)->nelems);
}

/* A struct or a pointer is in `types` before its parts are converted, as they may refer to it. */
static const struct type *convert(struct kernel_btf *kernel, struct btf_unit *unit, uint32_t id)
{
	static const struct type byte = { FORM_INTEGER, 1, 1 };
	const struct btf_type *from = btf__type_by_id(unit->btf, id);
	const char *name = btf__name_by_offset(unit->btf, from->name_off);
	struct type *type;

	if (btf_is_mod(from) || btf_is_typedef(from))
		return kernel_btf_type(kernel, unit, from->type);
	if (btf_is_array(from))
		return convert_array(kernel, unit, from);
	if (btf_is_int(from) && strcmp(name, "char") == 0)
		return &type_char;
	if ((btf_is_int(from) || btf_is_float(from)) && from->size > WORD)
		return type_array(kernel->source, &byte, from->size);
	unit->types[id] = type = type_new(kernel->source, FORM_INTEGER, from->size);
	if (btf_is_ptr(from)) {
		*type = (struct type){ FORM_POINTER, WORD, WORD };
		type->element = kernel_btf_type(kernel, unit, from->type);
	} else if (btf_is_composite(from)) {
		*type = (struct type){ FORM_STRUCT, from->size,
				       MAX(btf__align_of(unit->btf, id), 1),
				       .name = *name ? name : "(anonymous)" };
		convert_members(kernel, unit, from, type);
	} else if (btf_is_fwd(from)) {
		*type = (struct type){ FORM_STRUCT, .name = name };
	} else if (btf_is_any_enum(from)) {
		type->is_signed = btf_kflag(from);
		type->enumeration = convert_enumerators(kernel->source, unit->btf, from);
	} else if (btf_is_int(from)) {
		type->is_signed = btf_int_encoding(from) & BTF_INT_SIGNED;
		type->is_declared = true;
	} else {
		*type = btf_is_float(from) ? (struct type){ FORM_FLOAT, from->size, from->size }
					   : type_none;
	}
	return type;
}

const struct type *kernel_btf_type(struct kernel_btf *kernel, struct btf_unit *unit, uint32_t id)
{
	if (!id)
		return &type_none;
	if (id < unit->first_id)
		unit = kernel->units.items[0];
	if (!unit->types[id])
		unit->types[id] = convert(kernel, unit, id);
	return unit->types[id];
}

const struct type *kernel_btf_find_type(struct kernel_btf *kernel, uint32_t kind, const char *name)
{
	struct btf_unit *unit;
	const uint32_t id = kernel_btf_find(kernel, kind, name, &unit);

	return id ? kernel_btf_type(kernel, unit, id) : NULL;
}

const struct type *kernel_btf_find_enumerator(struct kernel_btf *kernel, const char *name,
					      uint64_t *value)
{
	struct btf_unit *unit;

	for (size_t i = 0; (unit = kernel_btf_unit(kernel, i)); i++) {
		for (uint32_t id = unit->first_id; id < btf__type_cnt(unit->btf); id++) {
			const struct btf_type *type = btf__type_by_id(unit->btf, id);

			for (size_t each = 0; btf_is_any_enum(type) && each < btf_vlen(type);
			     each++) {
				const struct named_constant found =
					enumerator_at(unit->btf, type, each);

				*value = found.value;
				if (strcmp(found.name, name) == 0)
					return kernel_btf_type(kernel, unit, id);
			}
		}
	}
	return NULL;
}

const char *kernel_btf_spell(struct kernel_btf *kernel, const struct btf_unit *unit, uint32_t id)
{
	const struct btf_type *type = btf__type_by_id(unit->btf, id);
	const char *inner;

	if (!id || btf_is_func_proto(type))
		return "void";
	if (btf_is_mod(type))
		return kernel_btf_spell(kernel, unit, type->type);
	if (btf_is_ptr(type)) {
		inner = kernel_btf_spell(kernel, unit, type->type);
		return source_keep(kernel->source,
				   string_format(strchr(inner, '*') ? "%s*" : "%s *", inner));
	}
	inner = btf_is_union(type)                        ? "union "
		: btf_is_struct(type) || btf_is_fwd(type) ? "struct "
		: btf_is_any_enum(type)                   ? "enum "
							  : "";
	return source_keep(
		kernel->source,
		string_format("%s%s", inner, btf__name_by_offset(unit->btf, type->name_off)));
}

int btf_unit_descriptor(struct btf_unit *unit)
{
	for (uint32_t id = 0; unit->first_id > 1 && !unit->fd && !bpf_btf_get_next_id(id, &id);) {
		char name[MAX_MODULE_NAME] = "";
		struct bpf_btf_info info = { .name = (uintptr_t)name, .name_len = sizeof(name) };
		const int fd = bpf_btf_get_fd_by_id(id);

		if (fd < 0)
			continue;
		if (!bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){ sizeof(info) }) &&
		    info.kernel_btf && strcmp(name, unit->name) == 0)
			unit->fd = fd;
		else
			close(fd);
	}
	return unit->fd;
}

void kernel_btf_free(struct kernel_btf *kernel)
{
	vector_for_each(unit, &kernel->units) {
		btf__free((*unit)->btf);
		if ((*unit)->fd)
			close((*unit)->fd);
	}
	vector_free(&kernel->units);
}
