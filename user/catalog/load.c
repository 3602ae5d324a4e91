#include "catalog/load.h"

#include <fcntl.h>
#include <unistd.h>

#include "catalog/fast.h"
#include "catalog/own.h"
#include "catalog/plain.h"
#include "catalog/reuse.h"
#include "elf/notes.h"
#include "elf/reading.h"
#include "elf/registers.h"
#include "elf/symbols.h"
#include "util/text.h"

#define MAX_WARNINGS 10
#define X86_PAGE_SIZE 4096
#define X86_NOP 0x90
#define STUB_MARKER_SIZE 4
#define SEMAPHORE_SIZE sizeof(uint16_t)

struct loading {
	const struct load_request *request;
	struct elf_file file;
	site_draft_vector drafts;
	size_t left_out;
	bool uses_lanes;
	/* The page of the last site's code, where the next site mostly is too. */
	uint8_t page[X86_PAGE_SIZE];
	uint64_t page_start, page_end;
};

static void warn(const struct loading *loading, char *text)
{
	loading->request->warn(loading->request->context, text);
	free(text);
}

/* Returns as read_without_lock does. */
static ssize_t read_code(struct loading *loading, uint8_t *code, size_t size, uint64_t offset)
{
	const uint64_t start = offset - offset % sizeof(loading->page);

	if (start != loading->page_start || !loading->page_end) {
		const ssize_t got = read_without_lock(loading->file.fd, loading->page,
						      sizeof(loading->page), (off_t)start);

		loading->page_start = start;
		loading->page_end = start + (got > 0 ? got : 0);
	}
	if (offset + size > loading->page_end)
		return read_without_lock(loading->file.fd, code, size, (off_t)offset);
	memcpy(code, loading->page + (offset - start), size);
	return (ssize_t)size;
}

/*
 * Probing anything but a nop could split an instruction. The bytes are read from the file, as
 * another tracer may have patched them in memory.
 */
static const char *check_nop(struct loading *loading, struct site *site)
{
	static const uint8_t x86_pair[] = { X86_NOP, 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0 };
	static const uint8_t x86_five[] = { 0x0f, 0x1f, 0x44, 0, 0 };
	static const uint8_t arm64[] = { 0x1f, 0x20, 0x03, 0xd5 };
	uint8_t code[sizeof(x86_pair)] = { 0 };
	const ssize_t got = read_code(loading, code, sizeof(code), site->offset);

	if (loading->file.machine == EM_AARCH64
		    ? site->offset % sizeof(arm64) == 0 && memcmp(code, arm64, sizeof(arm64)) == 0
		    : code[0] == X86_NOP) {
		/* The kernel refuses a long nop that reaches the end of its page. */
		site->has_long_nop = got == sizeof(code) &&
				     memcmp(code, x86_pair, sizeof(code)) == 0 &&
				     site->offset % X86_PAGE_SIZE + sizeof(code) < X86_PAGE_SIZE;
		return NULL;
	}
	if (memcmp(code, x86_five, sizeof(x86_five)) == 0)
		return "its site is a 5-byte nop, which some kernels patch unsafely; rebuild with a 1-byte nop first";
	return "its site is not a nop, so probing it could crash the program; rebuild the file";
}

/* Only a stub has a branch target's marker just before its nop, and a return just after. */
static bool is_in_stub(const struct elf_file *file, uint64_t offset)
{
	static const uint8_t x86[] = { 0xf3, 0x0f, 0x1e, 0xfa, X86_NOP, 0x66, 0x2e, 0x0f,
				       0x1f, 0x84, 0,    0,    0,       0,    0,    0xc3 };
	static const uint8_t arm64[] = { 0x5f, 0x24, 0x03, 0xd5, 0x1f, 0x20,
					 0x03, 0xd5, 0xc0, 0x03, 0x5f, 0xd6 };
	const bool is_x86 = file->machine == EM_X86_64;
	const size_t size = is_x86 ? sizeof(x86) : sizeof(arm64);
	uint8_t code[sizeof(x86)];

	return read_exactly_without_lock(file->fd, code, size, offset - STUB_MARKER_SIZE) &&
	       memcmp(code, is_x86 ? x86 : arm64, size) == 0;
}

static bool find_symbol(void *file, const char *name, uint64_t *address)
{
	return elf_file_find_symbol(file, name, address);
}

/* lld and mold end one segment and start the next in the same page of the file. */
static bool is_mapped_twice(const struct elf_file *file, uint64_t offset, uint32_t write_flag)
{
	const uint64_t page = getpagesize();
	size_t count = 0;

	vector_for_each(segment, &file->segments)
		count += (segment->p_flags & PF_W) == write_flag &&
			 segment->p_offset / page <= offset / page &&
			 offset / page * page < segment->p_offset + segment->p_filesz;
	return count > 1;
}

/*
 * A loader first maps a library's whole address range from the file, and that mapping stays in the
 * holes between segments. So a page can be mapped there too.
 */
static bool is_mapped_in_hole(const struct elf_file *file, uint64_t offset, uint64_t address)
{
	const uint64_t page = getpagesize();

	vector_for_each(segment, &file->segments) {
		if (segment->p_vaddr / page <= offset / page &&
		    offset / page * page < segment->p_vaddr + segment->p_memsz)
			return false;
	}
	return file->is_library && offset < address;
}

static const char *locate(struct loading *loading, const struct probe_note *note, struct site *site)
{
	const struct operand_context context = { loading->file.machine, note->address, find_symbol,
						 &loading->file };
	struct operand operands[MAX_OPERANDS];
	const char *problem = check_nop(loading, site);

	if (problem)
		return problem;
	if (note->semaphore && (note->semaphore % SEMAPHORE_SIZE ||
				!elf_file_offset(&loading->file, note->semaphore, SEMAPHORE_SIZE,
						 PF_W, &site->semaphore_offset) ||
				site->semaphore_offset > UINT32_MAX))
		return "its semaphore is not in the file's writable data; put it in the .probes section";
	site->semaphore_address = note->semaphore;
	site->has_doubled_semaphore =
		note->semaphore && is_mapped_twice(&loading->file, site->semaphore_offset, PF_W);
	site->has_doubled_code =
		note->semaphore && (is_mapped_twice(&loading->file, site->offset, 0) ||
				    is_mapped_in_hole(&loading->file, site->offset, note->address));
	site->address = note->address;
	site->operand_count = operands_parse(note->operands, &context, operands);
	site->operands = memory_copy(operands, site->operand_count * sizeof(*operands));
	/*
	 * Such an operand would be off by one on the long nop, and a site may have to leave that.
	 */
	for (size_t i = 0; i < site->operand_count; i++)
		site->has_long_nop &= operands[i].base != REGISTER_X86_IP;

	return NULL;
}

static void leave_out(struct loading *loading, struct site_draft *draft, char *problem)
{
	if (loading->left_out++ < MAX_WARNINGS)
		warn(loading, string_format("%s: %s.%s is left out: %s", loading->file.path,
					    draft->component, draft->name, problem));
	free(problem);
	site_draft_free(draft);
}

static void add_draft(struct loading *loading, const struct probe_note *note)
{
	struct site_draft draft = { .id = -1 };
	char *problem;

	/* A linker that drops a function leaves its notes pointing at or near 0. */
	if (!elf_file_offset(&loading->file, note->address, 1, PF_X, &draft.site.offset) ||
	    draft.site.offset < sizeof(Elf64_Ehdr))
		return;
	draft.component = string_slice(note->provider, CATALOG_MAX_NAME);
	draft.name = string_slice(note->name, CATALOG_MAX_NAME);
	problem = string_copy(locate(loading, note, &draft.site));
	if (!problem && note->is_ours)
		problem = own_describe(note, &draft);
	draft.site.is_scope_exit =
		!problem && note->is_ours && draft.id < 0 &&
		(draft.tracepoint.type == TYPE_SCOPE_EXIT ||
		 (draft.tracepoint.type == TYPE_EXIT && !draft.site.operand_count)) &&
		is_in_stub(&loading->file,
			   draft.site.offset + (loading->uses_lanes ? note->site.nop_distance : 0));
	draft.site.is_fast = note->is_ours && note->site.nop_distance;
	if (problem)
		leave_out(loading, &draft, problem);
	else
		vector_push(&loading->drafts, draft);
}

/* At each offset, those with a semaphore come first. */
static int compare_offsets(const void *left, const void *right)
{
	const struct site_draft *a = left, *b = right;
	int order = compare_numbers(a->site.offset, b->site.offset);

	order = order ? order : !a->site.semaphore_offset - !b->site.semaphore_offset;
	return order ? order : site_draft_compare_names(a, b);
}

/*
 * A linker can fold sites onto one address. The kernel takes one semaphore for an address, and a
 * second would make it refuse all of the file's sites.
 */
static void resolve_folded_sites(struct loading *loading)
{
	site_draft_vector *drafts = &loading->drafts;
	size_t kept = 0;

	vector_sort(drafts, compare_offsets);
	vector_for_each(draft, drafts) {
		const struct site_draft *last = kept ? &drafts->items[kept - 1] : NULL;
		const bool is_folded = last && last->site.offset == draft->site.offset;

		if (is_folded && !draft->site.semaphore_offset)
			draft->site.semaphore_offset = last->site.semaphore_offset;
		if (is_folded && draft->site.semaphore_offset != last->site.semaphore_offset)
			leave_out(
				loading, draft,
				string_format(
					"it is at the same address as %s.%s, with another semaphore; link without --icf",
					last->component, last->name));
		else
			drafts->items[kept++] = *draft;
	}
	drafts->count = kept;
}

static int compare_places(const void *left, const void *right)
{
	const struct site_draft *a = left, *b = right;
	const int order = site_draft_compare_names(a, b);

	return order ? order : compare_numbers(a->site.offset, b->site.offset);
}

/* A tracepoint has the lowest level and all the groups of its sites. Repeated notes count once. */
static void merge_same_names(site_draft_vector *drafts)
{
	struct site_draft *first = drafts->items;
	size_t kept = 0;

	vector_for_each(draft, drafts) {
		if (kept && compare_places(draft, &drafts->items[kept - 1]) == 0) {
			site_draft_free(draft);
			continue;
		}
		drafts->items[kept] = *draft;
		if (site_draft_compare_names(first, draft) != 0)
			first = &drafts->items[kept];
		if (draft->tracepoint.level < first->tracepoint.level)
			first->tracepoint.level = draft->tracepoint.level;
		vector_for_each(group, &draft->tracepoint.groups)
			names_add_list(&first->tracepoint.groups, *group);
		kept++;
	}
	drafts->count = kept;
}

static void check_reference(const struct loading *loading, const struct site_draft *draft,
			    char *name)
{
	const struct site_draft wanted = { .component = draft->component, .name = name };

	if (name && !bsearch(&wanted, loading->drafts.items, loading->drafts.count, sizeof(wanted),
			     site_draft_compare_names))
		warn(loading,
		     string_format(
			     "%s: the template of %s.%s refers to %s, which this file does not have; name a probe of the same provider, without the provider",
			     loading->file.path, draft->component, draft->name, name));
}

static void check_references(const struct loading *loading)
{
	vector_for_each(draft, &loading->drafts) {
		if (draft > loading->drafts.items &&
		    site_draft_compare_names(draft, draft - 1) == 0)
			continue;
		check_reference(loading, draft, draft->tracepoint.needs);
		check_reference(loading, draft, draft->tracepoint.label_probe);
	}
}

/* An id from tn_register is kept only if the component cannot have used it already. */
static void drop_taken_ids(const struct catalog *catalog, site_draft_vector *drafts)
{
	vector_for_each(draft, drafts) {
		const struct component *known;

		HASH_FIND_STR(catalog->components, draft->component, known);
		if (known && draft->id < known->id_count)
			draft->id = -1;
	}
}

/* A loader maps the whole file as its first segment says, and then each segment over that. */
static void describe_runtime(struct object *object, const struct elf_file *file, uint64_t state)
{
	object->runtime_state = state;
	memset(object->unloaded_state, 0, sizeof(object->unloaded_state));
	vector_for_each(segment, &file->segments) {
		const bool is_own = state - segment->p_vaddr < segment->p_memsz;

		if (state && (is_own || segment == file->segments.items))
			read_without_lock(file->fd, object->unloaded_state[is_own],
					  UNLOADED_STATE_SIZE,
					  (off_t)(state - segment->p_vaddr + segment->p_offset));
	}
}

static int add_object(struct catalog *catalog, struct loading *loading, const struct notes *notes,
		      struct object **added, struct error *error)
{
	const struct site_draft *first = loading->drafts.items, *misfit;
	const int fd = fcntl(loading->file.fd, F_DUPFD_CLOEXEC, 0);
	struct object *object;

	if (fd < 0)
		return error_set(error, errno_code(),
				 "cannot keep %s open: %m; raise the limit with ulimit -n",
				 loading->file.path);
	vector_sort(&loading->drafts, compare_places);
	misfit = plain_describe(&loading->drafts, loading->request->descriptions);
	if (misfit)
		warn(loading,
		     string_format(
			     "%s: %s.%s has %u operand%s, which no template for it fits, so it and any like it are shown as numbers; give --templates a file for this version",
			     loading->file.path, misfit->component, misfit->name,
			     misfit->site.operand_count,
			     misfit->site.operand_count == 1 ? "" : "s"));
	check_references(loading);
	merge_same_names(&loading->drafts);
	object = catalog_find_reusable(catalog, loading->file.path, &loading->drafts);
	if (!object) {
		object = catalog_add_object(catalog, loading->file.path, -1);
		object->code_skew = first->site.address - first->site.offset;
		object->is_registered = first->id >= 0;
		drop_taken_ids(catalog, &loading->drafts);
		vector_for_each(draft, &loading->drafts)
			catalog_add_site(catalog, object, draft);
	}
	object->fd = fd;
	describe_runtime(object, &loading->file, notes->runtime_state);
	fast_describe(object, &loading->file, notes);
	object->is_library = loading->file.is_library;
	if (!object->is_library)
		elf_file_offset(&loading->file, loading->file.entry, 1, PF_X,
				&object->entry_offset);
	*added = object;
	return 0;
}

int catalog_check_machine(const struct elf_file *file, struct error *error)
{
	if (file->machine == HOST_MACHINE)
		return 0;
	return error_set(
		error, -ENOTSUP,
		"%s is built for %s, so it cannot be traced here; trace it on such a machine",
		file->path, file->machine == EM_X86_64 ? "x86-64" : "arm64");
}

int catalog_load(struct catalog *catalog, const struct load_request *request,
		 struct object **object, struct error *error)
{
	struct loading loading = { .request = request, .uses_lanes = catalog->uses_lanes };
	struct notes notes = { 0 };
	int result = elf_file_open(&loading.file, request->fd, request->path, error);

	*object = NULL;
	catalog->has_32_bit_file |= result == -ENOTSUP;
	if (result)
		return result;
	loading.file.root = request->root;
	result = notes_read(&loading.file, &notes, error);
	if (!result && notes.probes.count && !request->is_for_listing)
		result = catalog_check_machine(&loading.file, error);
	if (!result && catalog->sites.count + notes.probes.count > CATALOG_MAX_SITES)
		result = error_set(
			error, -E2BIG,
			"%s takes the number of sites seen so far past the limit of %d; attach afresh, or build it with fewer",
			request->path, CATALOG_MAX_SITES);
	if (loading.uses_lanes)
		fast_use_recorder_nops(&notes);
	for (size_t i = 0; !result && i < notes.probes.count; i++)
		add_draft(&loading, &notes.probes.items[i]);
	resolve_folded_sites(&loading);
	if (loading.left_out > MAX_WARNINGS)
		warn(&loading, string_format("%s: %zu more sites are left out", request->path,
					     loading.left_out - MAX_WARNINGS));
	if (!result && notes.damaged)
		warn(&loading,
		     string_format(
			     "%s: skipped %zu damaged probe note%s; rebuild or reinstall the file",
			     request->path, notes.damaged, notes.damaged == 1 ? "" : "s"));
	catalog->has_left_out_sites |= loading.left_out || notes.damaged;
	catalog->has_stripped_notes |=
		!notes.probes.count && elf_file_section(&loading.file, ".stapsdt.base");
	if (loading.drafts.count)
		result = add_object(catalog, &loading, &notes, object, error);
	vector_for_each(draft, &loading.drafts)
		site_draft_free(draft);
	vector_free(&loading.drafts);
	notes_free(&notes);
	elf_file_close(&loading.file);
	return result;
}
