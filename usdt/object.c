/*
 * Builds the ELF object for a registered component, in a memfd: a page of headers, a `nop; ret` for
 * each template, their semaphores, and the same two notes that tracenote.h emits.
 */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "internal.h"

#define NOTE_TYPE_STAPSDT 3
#define REGISTERED_LEVEL 3

#ifdef __x86_64__
#define MACHINE EM_X86_64
#define NOP_OFFSET 4
/* endbr64, the short and the long nop, ret */
static const uint8_t stub[PROBE_CODE_SIZE] = { 0xf3, 0x0f, 0x1e, 0xfa, 0x90, 0x66, 0x2e, 0x0f,
					       0x1f, 0x84, 0,    0,    0,    0,    0,    0xc3 };
static const char *const places[TEMPLATE_MAX_ARGUMENTS] = {
	"%rdi",    "%rsi",     "%rdx",     "%rcx",     "%r8",      "%r9",
	"8(%rsp)", "16(%rsp)", "24(%rsp)", "32(%rsp)", "40(%rsp)", "48(%rsp)",
};
#else
#define MACHINE EM_AARCH64
#define NOP_OFFSET 0
/* nop, ret */
static const uint8_t stub[PROBE_CODE_SIZE] = { 0x1f, 0x20, 0x03, 0xd5, 0xc0, 0x03, 0x5f, 0xd6 };
static const char *const places[TEMPLATE_MAX_ARGUMENTS] = {
	"x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "[sp]", "[sp, 8]", "[sp, 16]", "[sp, 24]",
};
#endif

enum {
	NO_SECTION,
	CODE,
	BASE,
	SEMAPHORES,
	USDT_NOTES,
	OWN_NOTES,
	NAMES,
	SECTION_COUNT
};

static const char *const section_names[SECTION_COUNT] = {
	"", ".text", ".stapsdt.base", ".probes", ".note.stapsdt", ".note.tracenote", ".shstrtab",
};

/* Addresses are the same as offsets. */
struct headers {
	Elf64_Ehdr file;
	Elf64_Phdr segments[2];
	Elf64_Shdr sections[SECTION_COUNT];
};

struct builder {
	FILE *out; /* errors stick, and are looked at once at the end */
	struct headers headers;
	const char *name;
};

static uint64_t position(const struct builder *builder)
{
	return ftell(builder->out);
}

static void put_number(const struct builder *builder, uint64_t number, size_t size)
{
	fwrite(&number, size, 1, builder->out);
}

static void put_string(const struct builder *builder, const char *text)
{
	fwrite(text, strlen(text) + 1, 1, builder->out);
}

static void align(const struct builder *builder, size_t alignment)
{
	for (size_t padding = -position(builder) % alignment; padding; padding--)
		fputc(0, builder->out);
}

/* Returns where its body starts, for end_note. */
static uint64_t begin_note(const struct builder *builder, const char *owner, uint32_t type)
{
	put_number(builder, strlen(owner) + 1, 4);
	put_number(builder, 0, 4);
	put_number(builder, type, 4);
	put_string(builder, owner);
	align(builder, 4);
	return position(builder);
}

static void end_note(const struct builder *builder, uint64_t start, uint64_t body)
{
	const uint64_t end = position(builder);

	fseek(builder->out, (long)(start + offsetof(Elf64_Nhdr, n_descsz)), SEEK_SET);
	put_number(builder, end - body, 4);
	fseek(builder->out, (long)end, SEEK_SET);
	align(builder, 4);
}

static uint64_t site_address(const struct builder *builder, size_t id)
{
	return builder->headers.sections[CODE].sh_addr + id * PROBE_CODE_SIZE + NOP_OFFSET;
}

static void put_names(const struct builder *builder, size_t id)
{
	put_string(builder, builder->name);
	fprintf(builder->out, "tp%zu%c", id, '\0');
}

static void put_usdt_note(const struct builder *builder, size_t id,
			  const struct parsed_template *parsed)
{
	const uint64_t start = position(builder),
		       body = begin_note(builder, "stapsdt", NOTE_TYPE_STAPSDT);

	put_number(builder, site_address(builder, id), 8);
	put_number(builder, builder->headers.sections[BASE].sh_addr, 8);
	put_number(builder, builder->headers.sections[SEMAPHORES].sh_addr + id * sizeof(uint16_t),
		   8);
	put_names(builder, id);
	for (size_t i = 0; i < parsed->argument_count; i++)
		fprintf(builder->out, "%s%s8@%s", i ? " " : "",
			kind_class(parsed->kinds[i]) == CLASS_SIGNED ? "-" : "", places[i]);
	fputc(0, builder->out);
	end_note(builder, start, body);
}

static uint64_t begin_own_note(const struct builder *builder, uint32_t type, size_t id)
{
	const uint64_t body = begin_note(builder, "tracenote", type);

	put_number(builder, TN_I_NOTE_VERSION, 4);
	put_number(builder, 0, 4);
	put_number(builder, id, 4);
	put_names(builder, id);
	return body;
}

/* The note holds a template as a C literal. */
static void put_text_note(const struct builder *builder, size_t id, const char *text)
{
	const uint64_t start = position(builder),
		       body = begin_own_note(builder, TN_I_NOTE_TEXT, id);

	fputc('"', builder->out);
	for (; *text; text++)
		fprintf(builder->out, *text == '"' || *text == '\\' ? "\\%c" : "%c", *text);
	put_string(builder, "\"");
	/* No groups, file, container or source text. */
	put_number(builder, 0, 4);
	end_note(builder, start, body);
}

static void put_site_note(const struct builder *builder, size_t id,
			  const struct registered_template *registered)
{
	const uint64_t start = position(builder),
		       body = begin_own_note(builder, TN_I_NOTE_SITE, id);

	put_number(builder, site_address(builder, id), 8);
	put_number(builder, id, 4);
	put_number(builder, registered->type, 1);
	put_number(builder, REGISTERED_LEVEL, 1);
	put_number(builder, registered->parsed.argument_count, 1);
	fwrite(registered->parsed.kinds, 1, registered->parsed.argument_count, builder->out);
	end_note(builder, start, body);
}

static void begin_section(struct builder *builder, int section, uint32_t type, uint64_t flags,
			  size_t alignment)
{
	align(builder, alignment);
	builder->headers.sections[section] = (Elf64_Shdr){
		.sh_type = type,
		.sh_flags = flags,
		.sh_addr = flags ? position(builder) : 0,
		.sh_offset = position(builder),
		.sh_addralign = alignment,
	};
}

static void end_section(struct builder *builder, int section)
{
	builder->headers.sections[section].sh_size =
		position(builder) - builder->headers.sections[section].sh_offset;
}

static void put_loaded_sections(struct builder *builder, size_t count, size_t page)
{
	const Elf64_Shdr *semaphores = &builder->headers.sections[SEMAPHORES];

	fwrite(&builder->headers, sizeof(builder->headers), 1, builder->out);
	begin_section(builder, CODE, SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, PROBE_CODE_SIZE);
	for (size_t id = 0; id < count; id++)
		fwrite(stub, sizeof(stub), 1, builder->out);
	end_section(builder, CODE);
	begin_section(builder, BASE, SHT_PROGBITS, SHF_ALLOC, 1);
	fputc(0, builder->out);
	end_section(builder, BASE);
	builder->headers.segments[0] =
		(Elf64_Phdr){ PT_LOAD,           PF_R | PF_X,       0,   0, 0,
			      position(builder), position(builder), page };
	begin_section(builder, SEMAPHORES, SHT_PROGBITS, SHF_ALLOC | SHF_WRITE, page);
	for (size_t id = 0; id < count; id++)
		put_number(builder, 0, sizeof(uint16_t));
	end_section(builder, SEMAPHORES);
	builder->headers.segments[1] = (Elf64_Phdr){ PT_LOAD,
						     PF_R | PF_W,
						     semaphores->sh_offset,
						     semaphores->sh_addr,
						     semaphores->sh_addr,
						     semaphores->sh_size,
						     semaphores->sh_size,
						     page };
}

static void put_other_sections(struct builder *builder, const struct registered_template *templates,
			       size_t count)
{
	begin_section(builder, USDT_NOTES, SHT_NOTE, 0, 4);
	for (size_t id = 0; id < count; id++)
		put_usdt_note(builder, id, &templates[id].parsed);
	end_section(builder, USDT_NOTES);
	begin_section(builder, OWN_NOTES, SHT_NOTE, 0, 4);
	for (size_t id = 0; id < count; id++) {
		put_text_note(builder, id, templates[id].parsed.text);
		put_site_note(builder, id, &templates[id]);
	}
	end_section(builder, OWN_NOTES);
	begin_section(builder, NAMES, SHT_STRTAB, 0, 1);
	for (int section = 0; section < SECTION_COUNT; section++) {
		builder->headers.sections[section].sh_name =
			position(builder) - builder->headers.sections[NAMES].sh_offset;
		put_string(builder, section_names[section]);
	}
	end_section(builder, NAMES);
}

static void put_headers(struct builder *builder)
{
	builder->headers.file = (Elf64_Ehdr){
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			     EV_CURRENT },
		.e_type = ET_DYN,
		.e_machine = MACHINE,
		.e_version = EV_CURRENT,
		.e_phoff = offsetof(struct headers, segments),
		.e_shoff = offsetof(struct headers, sections),
		.e_ehsize = sizeof(Elf64_Ehdr),
		.e_phentsize = sizeof(Elf64_Phdr),
		.e_phnum = 2,
		.e_shentsize = sizeof(Elf64_Shdr),
		.e_shnum = SECTION_COUNT,
		.e_shstrndx = NAMES,
	};
	fseek(builder->out, 0, SEEK_SET);
	fwrite(&builder->headers, sizeof(builder->headers), 1, builder->out);
}

/* The code is mapped last, so that a tracer never sees it without the semaphores. */
static int map_object(int fd, const struct headers *headers, struct probe_object *object)
{
	const Elf64_Phdr *code = &headers->segments[0], *data = &headers->segments[1];
	const size_t size = data->p_vaddr + data->p_memsz;
	char *start = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (start == MAP_FAILED)
		return -errno;
	if (mmap(start + data->p_vaddr, data->p_memsz, PROT_READ | PROT_WRITE,
		 MAP_PRIVATE | MAP_FIXED, fd, (off_t)data->p_offset) == MAP_FAILED ||
	    mmap(start, code->p_memsz, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, fd, 0) ==
		    MAP_FAILED) {
		const int result = -errno;

		munmap(start, size);
		return result;
	}
	*object = (struct probe_object){ start + headers->sections[CODE].sh_addr,
					 (const uint16_t *)(start + data->p_vaddr) };
	return 0;
}

int probe_object_load(const char *name, const struct registered_template *templates, size_t count,
		      struct probe_object *object)
{
	struct builder builder = { .name = name };
	char label[64];
	int fd, copy, result;

	snprintf(label, sizeof(label), "tracenote-%.48s", name);
	fd = memfd_create(label, MFD_CLOEXEC);
	copy = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
	builder.out = copy < 0 ? NULL : fdopen(copy, "w");
	result = builder.out ? 0 : -errno;
	if (builder.out) {
		put_loaded_sections(&builder, count, getpagesize());
		put_other_sections(&builder, templates, count);
		put_headers(&builder);
		result = ferror(builder.out) | fclose(builder.out)
				 ? -ENOMEM
				 : map_object(fd, &builder.headers, object);
	} else if (copy >= 0) {
		close(copy);
	}
	/* Otherwise it stays open, because that is how other tools find the file. */
	if (result && fd >= 0)
		close(fd);
	return result;
}
