/*
 * Builds the ELF object for a registered component, in a memfd: a page of headers, a `nop; ret` for
 * each template, their semaphores, and the same two notes that tracenote.h emits.
 */
#include "object.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <tracenote/runtime.h>
#include <unistd.h>

#define NOTE_TYPE_STAPSDT 3
#define NOTE_ALIGNMENT 4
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
	char *image; /* NULL in a first pass, which only measures it */
	size_t size;
	struct headers headers;
	const char *name;
};

static void put_bytes(struct builder *builder, const void *bytes, size_t size)
{
	if (builder->image)
		memcpy(builder->image + builder->size, bytes, size);
	builder->size += size;
}

static void put_number(struct builder *builder, uint64_t number, size_t size)
{
	put_bytes(builder, &number, size);
}

/* With no NUL. */
static void put_text(struct builder *builder, const char *text)
{
	put_bytes(builder, text, strlen(text));
}

static void put_string(struct builder *builder, const char *text)
{
	put_bytes(builder, text, strlen(text) + 1);
}

static void align(struct builder *builder, size_t alignment)
{
	builder->size += -builder->size % alignment;
}

/* Returns where its body starts, for end_note. */
static uint64_t begin_note(struct builder *builder, const char *owner, uint32_t type)
{
	put_number(builder, strlen(owner) + 1, sizeof(uint32_t));
	put_number(builder, 0, sizeof(uint32_t));
	put_number(builder, type, sizeof(uint32_t));
	put_string(builder, owner);
	align(builder, NOTE_ALIGNMENT);
	return builder->size;
}

static void end_note(struct builder *builder, uint64_t start, uint64_t body)
{
	const uint32_t size = builder->size - body;

	if (builder->image)
		memcpy(builder->image + start + offsetof(Elf64_Nhdr, n_descsz), &size,
		       sizeof(size));
	align(builder, NOTE_ALIGNMENT);
}

static uint64_t site_address(const struct builder *builder, size_t id)
{
	return builder->headers.sections[CODE].sh_addr + id * PROBE_CODE_SIZE + NOP_OFFSET;
}

static void put_names(struct builder *builder, size_t id)
{
	char name[24];

	snprintf(name, sizeof(name), "tp%zu", id);
	put_string(builder, builder->name);
	put_string(builder, name);
}

static void put_usdt_note(struct builder *builder, size_t id, const struct parsed_template *parsed)
{
	const uint64_t start = builder->size,
		       body = begin_note(builder, "stapsdt", NOTE_TYPE_STAPSDT);

	put_number(builder, site_address(builder, id), sizeof(uint64_t));
	put_number(builder, builder->headers.sections[BASE].sh_addr, sizeof(uint64_t));
	put_number(builder, builder->headers.sections[SEMAPHORES].sh_addr + id * sizeof(uint16_t),
		   sizeof(uint64_t));
	put_names(builder, id);
	for (size_t i = 0; i < parsed->argument_count; i++) {
		put_text(builder, i ? " " : "");
		put_text(builder, kind_class(parsed->kinds[i]) == CLASS_SIGNED ? "-8@" : "8@");
		put_text(builder, places[i]);
	}
	put_string(builder, "");
	end_note(builder, start, body);
}

static uint64_t begin_own_note(struct builder *builder, uint32_t type, size_t id)
{
	const uint64_t body = begin_note(builder, "tracenote", type);

	put_number(builder, TN_I_NOTE_VERSION, sizeof(uint32_t));
	put_number(builder, 0, sizeof(uint32_t));
	put_number(builder, id, sizeof(uint32_t));
	put_names(builder, id);
	return body;
}

/* The note holds a template as a C literal. */
static void put_text_note(struct builder *builder, size_t id, const char *text)
{
	const uint64_t start = builder->size, body = begin_own_note(builder, TN_I_NOTE_TEXT, id);

	put_text(builder, "\"");
	for (; *text; text++) {
		put_text(builder, *text == '"' || *text == '\\' ? "\\" : "");
		put_bytes(builder, text, 1);
	}
	put_string(builder, "\"");
	/* No groups, file, container or source text. */
	put_number(builder, 0, sizeof(uint32_t));
	end_note(builder, start, body);
}

static void put_site_note(struct builder *builder, size_t id,
			  const struct registered_template *registered)
{
	const uint64_t start = builder->size, body = begin_own_note(builder, TN_I_NOTE_SITE, id);

	put_number(builder, site_address(builder, id), sizeof(uint64_t));
	put_number(builder, id, sizeof(uint32_t));
	put_number(builder, registered->type, sizeof(uint8_t));
	put_number(builder, REGISTERED_LEVEL, sizeof(uint8_t));
	put_number(builder, registered->parsed.argument_count, sizeof(uint8_t));
	put_bytes(builder, registered->parsed.kinds, registered->parsed.argument_count);
	end_note(builder, start, body);
}

static void begin_section(struct builder *builder, int section, uint32_t type, uint64_t flags,
			  size_t alignment)
{
	align(builder, alignment);
	builder->headers.sections[section] = (Elf64_Shdr){
		.sh_type = type,
		.sh_flags = flags,
		.sh_addr = flags ? builder->size : 0,
		.sh_offset = builder->size,
		.sh_addralign = alignment,
	};
}

static void end_section(struct builder *builder, int section)
{
	builder->headers.sections[section].sh_size =
		builder->size - builder->headers.sections[section].sh_offset;
}

static void put_loaded_sections(struct builder *builder, size_t count, size_t page)
{
	const Elf64_Shdr *semaphores = &builder->headers.sections[SEMAPHORES];

	builder->size = sizeof(builder->headers);
	begin_section(builder, CODE, SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, PROBE_CODE_SIZE);
	for (size_t id = 0; id < count; id++)
		put_bytes(builder, stub, sizeof(stub));
	end_section(builder, CODE);
	begin_section(builder, BASE, SHT_PROGBITS, SHF_ALLOC, 1);
	put_number(builder, 0, sizeof(uint8_t));
	end_section(builder, BASE);
	builder->headers.segments[0] =
		(Elf64_Phdr){ PT_LOAD, PF_R | PF_X, 0, 0, 0, builder->size, builder->size, page };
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
	begin_section(builder, USDT_NOTES, SHT_NOTE, 0, NOTE_ALIGNMENT);
	for (size_t id = 0; id < count; id++)
		put_usdt_note(builder, id, &templates[id].parsed);
	end_section(builder, USDT_NOTES);
	begin_section(builder, OWN_NOTES, SHT_NOTE, 0, NOTE_ALIGNMENT);
	for (size_t id = 0; id < count; id++) {
		put_text_note(builder, id, templates[id].parsed.text);
		put_site_note(builder, id, &templates[id]);
	}
	end_section(builder, OWN_NOTES);
	begin_section(builder, NAMES, SHT_STRTAB, 0, 1);
	for (int section = 0; section < SECTION_COUNT; section++) {
		builder->headers.sections[section].sh_name =
			builder->size - builder->headers.sections[NAMES].sh_offset;
		put_string(builder, section_names[section]);
	}
	end_section(builder, NAMES);
}

static void set_file_header(struct builder *builder)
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
}

static int build_image(struct builder *builder, const struct registered_template *templates,
		       size_t count)
{
	put_loaded_sections(builder, count, getpagesize());
	put_other_sections(builder, templates, count);
	builder->image = calloc(1, builder->size);
	if (!builder->image)
		return -ENOMEM;
	put_loaded_sections(builder, count, getpagesize());
	put_other_sections(builder, templates, count);
	set_file_header(builder);
	memcpy(builder->image, &builder->headers, sizeof(builder->headers));
	return 0;
}

/*
 * The memfd stays open in a program that does not know of it. So it is sealed against stray writes,
 * and never takes the number of a standard stream that the program has closed.
 */
static int store_image(const char *name, const char *image, size_t size)
{
	struct rlimit limit;
	char label[64];
	int first, fd;

	/* A write past the limit would raise SIGXFSZ. */
	if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur)
		return -E2BIG;
	snprintf(label, sizeof(label), "tracenote-%.48s", name);
	first = memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	fd = first < 0 || first > STDERR_FILENO ? first
						: fcntl(first, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	fd = fd < 0 ? -errno : fd;
	if (first >= 0 && first != fd)
		close(first);
	if (fd >= 0 && (pwrite(fd, image, size, 0) != (ssize_t)size ||
			fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW))) {
		close(fd);
		return -ENOMEM;
	}
	return fd;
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
	int result = build_image(&builder, templates, count);
	const int fd = result ? result : store_image(name, builder.image, builder.size);

	free(builder.image);
	result = fd < 0 ? fd : map_object(fd, &builder.headers, object);
	/* On success it stays open, because other tools find the file through /proc/PID/fd. */
	if (result && fd >= 0)
		close(fd);
	return result;
}
