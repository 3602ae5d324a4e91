#include "symbolize/indirect.h"

#include <sys/stat.h>

#include "disasm/function.h"
#include "dwarf/eh_frame.h"
#include "elf/reading.h"
#include "process/process.h"
#include "symbolize/probe_places.h"
#include "util/text.h"

#define MAX_RELOCATIONS_SIZE (256 * MIB)
#define MAX_RESOLVER_SIZE 4096
#define NEIGHBOURHOOD UINT64_C(4096)
#define MAX_IMPLEMENTATIONS 64
#define RELOCATION_TYPE (IS_X86 ? R_X86_64_IRELATIVE : R_AARCH64_IRELATIVE)

/* The size of the function that starts there, or 0. A stripped file still has its unwind entry. */
static uint64_t size_at(struct code_file *code, uint64_t address)
{
	const struct symbol *symbol = elf_file_function_at(&code->elf, address);
	struct unwind_entry entry;

	if (symbol && symbol->address == address)
		return symbol->size;
	return code_file_unwind_entry(code, address, &entry) && entry.start == address ? entry.size
										       : 0;
}

static bool is_among(const symbol_vector *functions, uint64_t address)
{
	vector_for_each(function, functions) {
		if (function->address == address)
			return true;
	}
	return false;
}

static void add_if_function(struct code_file *code, symbol_vector *functions, uint64_t address)
{
	const uint64_t size = size_at(code, address);

	if (size && functions->count < MAX_IMPLEMENTATIONS && !is_among(functions, address))
		vector_push(functions, (struct symbol){ NULL, address, size, true });
}

static code_address_vector read_resolver(struct code_file *code, const struct symbol *indirect)
{
	const uint64_t size = indirect->size ?: size_at(code, indirect->address);
	code_address_vector references = { 0 };

	function_find_references(
		&code->elf,
		&(struct symbol){ NULL, indirect->address,
				  size < MAX_RESOLVER_SIZE ? size : MAX_RESOLVER_SIZE },
		&references);
	return references;
}

/* glibc's resolvers for time and gettimeofday look the kernel's own up by name. */
static bool names_vdso_function(const struct elf_file *elf, uint64_t address)
{
	char text[sizeof("__kernel_")] = "";
	uint64_t offset;

	return elf_file_offset(elf, address, sizeof(text), PF_R, &offset) &&
	       read_exactly_without_lock(elf->fd, text, sizeof(text) - 1, offset) &&
	       (text_starts_with(text, "__vdso_") || text_starts_with(text, "__kernel_"));
}

/* Where the loader stores the resolver's answer, if the file calls the function itself; or 0. */
static uint64_t find_slot(const struct elf_file *elf, uint64_t resolver)
{
	vector_for_each(section, &elf->sections) {
		const Elf64_Rela *all =
			section->header.sh_type == SHT_RELA &&
					(section->header.sh_flags & SHF_ALLOC)
				? (const void *)elf_section_read(elf, section, MAX_RELOCATIONS_SIZE)
				: NULL;

		for (size_t i = 0; all && i < section->header.sh_size / sizeof(*all); i++) {
			if (ELF64_R_TYPE(all[i].r_info) == RELOCATION_TYPE &&
			    (uint64_t)all[i].r_addend == resolver)
				return all[i].r_offset;
		}
	}
	return 0;
}

static bool find_mapping(struct indirect_file *file)
{
	const struct elf_file *elf = &file->code->elf;
	mapping_vector mappings = { 0 };
	struct stat status = { 0 };

	if (!file->has_sought_mapping && file->thread && fstat(elf->fd, &status) == 0)
		process_read_mappings(file->thread, &mappings);
	file->has_sought_mapping = true;
	vector_for_each(mapping, &mappings) {
		uint64_t address;

		if (mapping->inode != status.st_ino ||
		    !elf_file_address(elf, mapping->offset, &address))
			continue;
		file->is_mapped = true;
		file->bias = mapping->start - address;
	}
	mappings_free(&mappings);
	return file->is_mapped;
}

/* Before relocation a slot holds 0 or an address in the linkage table, which starts no function. */
static uint64_t read_choice(struct indirect_file *file, uint64_t resolver)
{
	const uint64_t slot = find_mapping(file) ? find_slot(&file->code->elf, resolver) : 0;
	uint64_t choice;

	if (!slot || !process_read_memory(file->thread, file->bias + slot, &choice, sizeof(choice)))
		return 0;
	choice -= file->bias;
	return choice != resolver && !elf_file_is_in_linkage_table(&file->code->elf, choice) &&
			       size_at(file->code, choice)
		       ? choice
		       : 0;
}

struct implementations indirect_resolve(struct indirect_file *file, const struct symbol *indirect)
{
	code_address_vector references = read_resolver(file->code, indirect);
	struct implementations found = { .used = read_choice(file, indirect->address) };

	if (found.used)
		add_if_function(file->code, &found.functions, found.used);
	vector_for_each(reference, &references) {
		add_if_function(file->code, &found.functions, *reference);
		if (!found.used && names_vdso_function(&file->code->elf, *reference))
			found.problem = "that resolves to the kernel's vDSO, which takes no probes";
	}
	vector_free(&references);
	if (found.problem)
		vector_free(&found.functions);
	else if (!found.functions.count)
		found.problem = "whose resolver names no function in this file";
	return found;
}

/* Hand-written functions enter a neighbour part of the way through, as wmemset does memset. */
static enum sharing find_sharing(struct code_file *code, const struct symbol *own, uint64_t address)
{
	struct symbol other = { NULL, address };

	if (address == own->address)
		return SHARES_ALL;
	if (address - own->address + NEIGHBOURHOOD > 2 * NEIGHBOURHOOD)
		return SHARES_NOTHING;
	other.size = size_at(code, address);
	if (function_goes_into(&code->elf, &other, own->address, own->address))
		return SHARES_ALL;
	return function_goes_into(&code->elf, &other, own->address, own->address + own->size - 1)
		       ? SHARES_END
		       : SHARES_NOTHING;
}

enum sharing indirect_find_sharing(const struct indirect_file *file,
				   const struct implementations *own, const struct symbol *other)
{
	code_address_vector references = read_resolver(file->code, other);
	enum sharing most = SHARES_NOTHING;

	vector_for_each(function, &own->functions) {
		for (size_t i = 0;
		     (!own->used || own->used == function->address) && i < references.count; i++) {
			const enum sharing found =
				find_sharing(file->code, function, references.items[i]);

			most = found > most ? found : most;
		}
	}
	vector_free(&references);
	return most;
}
