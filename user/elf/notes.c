#include "elf/notes.h"

#include <tracenote.h>

#include "util/number.h"
#include "util/varint.h"

#define NOTE_TYPE_STAPSDT 3
#define MAX_NOTE_BYTES (64 * MIB)
#define MAX_SECTIONS 64

/* What a site's two notes both start with. */
struct note_key {
	const char *component;
	const char *name;
	uint32_t line;
	uint32_t counter;
	size_t position; /* among the file's notes */
};

struct keyed_text {
	struct note_key key;
	struct text_note text;
};

struct keyed_site {
	struct note_key key;
	struct site_note site;
	const struct probe_note *probe; /* once it is paired */
};

typedef VECTOR(struct keyed_site) keyed_site_vector;

struct reading {
	struct notes *notes;
	VECTOR(struct keyed_text) texts;
	keyed_site_vector sites;
	keyed_site_vector lane_sites;
	VECTOR(struct counter_note) counters;
	uint64_t base; /* the address of .stapsdt.base in the section headers */
	uint32_t unknown_version;
	size_t position;
};

/* Returns whether the note was whole. */
typedef bool note_parser(struct reading *reading, uint32_t type, struct cursor body);

static bool parse_stapsdt(struct reading *reading, uint32_t type, struct cursor body)
{
	struct probe_note probe = { .address = cursor_fixed(&body, 8) };
	const uint64_t linked_base = cursor_fixed(&body, 8);
	/* Prelinking shifts all addresses. A linker that discarded .stapsdt.base leaves a 0. */
	const uint64_t moved = linked_base && reading->base ? reading->base - linked_base : 0;

	probe.semaphore = cursor_fixed(&body, 8);
	probe.provider = cursor_terminated(&body);
	probe.name = cursor_terminated(&body);
	probe.operands = cursor_terminated(&body);
	if (type != NOTE_TYPE_STAPSDT || body.failed || !*probe.provider || !*probe.name)
		return false;
	probe.site.address = probe.address;
	probe.address += moved;
	probe.semaphore += probe.semaphore ? moved : 0;
	vector_push(&reading->notes->probes, probe);
	return true;
}

static bool parse_site(keyed_site_vector *sites, struct note_key key, struct cursor body)
{
	struct site_note site = { .line = key.line, .address = cursor_fixed(&body, 8) };

	site.id = (int32_t)cursor_fixed(&body, 4);
	site.type = cursor_fixed(&body, 1);
	site.level = cursor_fixed(&body, 1);
	site.argument_count = cursor_fixed(&body, 1);
	if (site.argument_count > MAX_OPERANDS)
		return false;
	for (size_t i = 0; i < site.argument_count; i++)
		site.kinds[i] = cursor_fixed(&body, 1);
	if (cursor_left(&body))
		site.flags = cursor_fixed(&body, 1);
	if (site.flags & TN_I_FLAG_FAST)
		site.nop_distance = cursor_fixed(&body, 1);
	if (!body.failed)
		vector_push(sites, (struct keyed_site){ key, site });
	return !body.failed;
}

static bool parse_text(struct reading *reading, struct note_key key, struct cursor body)
{
	struct text_note text = { .text = cursor_terminated(&body) };

	text.groups = cursor_terminated(&body);
	text.file = cursor_terminated(&body);
	text.container = cursor_terminated(&body);
	text.source = cursor_terminated(&body);
	if (!body.failed)
		vector_push(&reading->texts, (struct keyed_text){ key, text });
	return !body.failed;
}

static bool parse_counter(struct reading *reading, struct note_key key, struct cursor body)
{
	struct counter_note counter = { key.component, key.name };

	counter.multiplier = (int64_t)cursor_fixed(&body, 8);
	counter.flags = cursor_fixed(&body, 4);
	counter.unit = cursor_terminated(&body);
	if (!body.failed)
		vector_push(&reading->counters, counter);
	return !body.failed;
}

static bool parse_ours(struct reading *reading, uint32_t type, struct cursor body)
{
	const uint32_t version = cursor_fixed(&body, 4);
	struct note_key key = { .position = reading->position++ };

	/* Versions will stay small, so any other number is damage. */
	if (version > TN_I_NOTE_VERSION && version <= UINT8_MAX) {
		reading->unknown_version = version;
		return true;
	}
	if (version != TN_I_NOTE_VERSION)
		return false;
	if (type == TN_I_NOTE_RUNTIME) {
		reading->notes->runtime_state = cursor_fixed(&body, 8);
		return !body.failed;
	}
	key.line = cursor_fixed(&body, 4);
	key.counter = cursor_fixed(&body, 4);
	key.component = cursor_terminated(&body);
	key.name = cursor_terminated(&body);
	if (type == TN_I_NOTE_SITE)
		return parse_site(&reading->sites, key, body);
	if (type == TN_I_NOTE_LANE)
		return parse_site(&reading->lane_sites, key, body);
	if (type == TN_I_NOTE_COUNTER)
		return parse_counter(reading, key, body);
	return type == TN_I_NOTE_TEXT && parse_text(reading, key, body);
}

/* Finds each note by its owner's name, so that one wrong size cannot hide the notes after it. */
static void parse_section(struct reading *reading, const char *bytes, size_t size,
			  const char *owner, note_parser *parse)
{
	const size_t owner_size = strlen(owner) + 1;
	const size_t header_size = sizeof(Elf64_Nhdr) + elf_note_padded(owner_size);
	size_t expected = 0;

	for (size_t offset = 0; offset + header_size <= size; offset += ELF_NOTE_ALIGNMENT) {
		const char *start = bytes + offset;
		Elf64_Nhdr header;
		bool is_note;

		memcpy(&header, start, sizeof(header));
		is_note = header.n_namesz == owner_size &&
			  memcmp(start + sizeof(header), owner, owner_size) == 0;
		if (!is_note) {
			reading->notes->damaged +=
				offset == expected &&
				(header.n_namesz || header.n_type == NOTE_TYPE_STAPSDT);
			continue;
		}
		expected = offset + header_size + elf_note_padded(header.n_descsz);
		if (header.n_descsz > size - offset - header_size ||
		    !parse(reading, header.n_type,
			   cursor_over(start + header_size, header.n_descsz))) {
			reading->notes->damaged++;
			expected = 0;
		}
	}
}

static int fail_too_large(const struct elf_file *file, const char *what, struct error *error)
{
	return error_set(error, -EFBIG, "%s has over 64 MiB of %s; build it with fewer probes",
			 file->path, what);
}

static int parse_sections(struct reading *reading, const struct elf_file *file, const char *owner,
			  note_parser *parse, struct error *error)
{
	char *name = string_format(".note.%s", owner);
	size_t budget = MAX_NOTE_BYTES;
	struct elf_section *section = elf_file_section(file, name);
	int result = 0;

	for (int i = 0; section && i < MAX_SECTIONS; i++) {
		const char *bytes = elf_section_read(file, section, budget);
		const uint64_t size = section->header.sh_size;

		if (size > budget) {
			result = fail_too_large(file, name, error);
			break;
		}
		budget -= size;
		if (bytes)
			parse_section(reading, bytes, size, owner, parse);
		else
			reading->notes->damaged += size > 0;
		section = elf_file_next_section(file, section);
	}
	free(name);
	return result;
}

static int compare_identities(const struct note_key *a, const struct note_key *b)
{
	int order = compare_numbers(a->line, b->line);

	order = order ? order : compare_numbers(a->counter, b->counter);
	order = order ? order : strcmp(a->name, b->name);
	return order ? order : strcmp(a->component, b->component);
}

static int compare_keys(const void *left, const void *right)
{
	const struct note_key *a = left, *b = right;
	const int order = compare_identities(a, b);

	return order ? order : compare_numbers(a->position, b->position);
}

/* Sites in two source files can have the same key, so this takes the nearest text before it. */
static const struct text_note *find_text(const struct reading *reading, const struct note_key *key)
{
	const struct keyed_text *texts = reading->texts.items;
	size_t low = 0, high = reading->texts.count;

	while (low < high) {
		const size_t middle = (low + high) / 2;

		if (compare_keys(&texts[middle].key, key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	if (low > 0 && compare_identities(&texts[low - 1].key, key) == 0)
		return &texts[low - 1].text;
	if (low < reading->texts.count && compare_identities(&texts[low].key, key) == 0)
		return &texts[low].text;
	return NULL;
}

static int compare_sites(const void *left, const void *right)
{
	const struct keyed_site *a = left, *b = right;
	int order = compare_numbers(a->site.address, b->site.address);

	order = order ? order : strcmp(a->key.name, b->key.name);
	return order ? order : strcmp(a->key.component, b->key.component);
}

static int compare_counters(const void *left, const void *right)
{
	const struct counter_note *a = left, *b = right;
	const int order = strcmp(a->name, b->name);

	return order ? order : strcmp(a->component, b->component);
}

static struct counter_note find_counter(const struct reading *reading,
					const struct probe_note *probe)
{
	const struct counter_note wanted = { probe->provider, probe->name, .unit = "" };
	const struct counter_note *found =
		reading->counters.count
			? bsearch(&wanted, reading->counters.items, reading->counters.count,
				  sizeof(wanted), compare_counters)
			: NULL;

	return found ? *found : wanted;
}

static size_t text_size(const struct probe_note *probe)
{
	return strlen(probe->text.text) + strlen(probe->text.groups) + strlen(probe->text.file) +
	       strlen(probe->text.container) + strlen(probe->text.source) +
	       strlen(probe->counter.unit);
}

/* A USDT note or a site note, and where it says that its site is. */
struct note_place {
	const char *component;
	const char *name;
	struct site_note *site;
};

typedef VECTOR(struct note_place) note_place_vector;

static int compare_place_names(const struct note_place *a, const struct note_place *b)
{
	return strcmp(a->name, b->name) ?: strcmp(a->component, b->component);
}

/* By name, and then in the file's order. */
static int compare_places(const void *left, const void *right)
{
	const struct note_place *a = left, *b = right;

	return compare_place_names(a, b) ?: compare_numbers(a->site, b->site);
}

static size_t count_named(const note_place_vector *places, size_t first,
			  const struct note_place *like)
{
	size_t end = first;

	while (end < places->count && compare_place_names(&places->items[end], like) == 0)
		end++;
	return end - first;
}

/* The usual case, which needs no sorting. Plain USDT probes may come between our sites. */
static bool has_same_addresses(const struct reading *reading)
{
	size_t found = 0;

	vector_for_each(probe, &reading->notes->probes)
		found += found < reading->sites.count &&
			 probe->site.address == reading->sites.items[found].site.address;
	return found == reading->sites.count;
}

/*
 * A tool that moves code after linking, as BOLT does, updates the USDT notes in place and leaves
 * ours. One asm statement writes both, so a tracepoint's two kinds of note are in the same order.
 * Such a tool drops the other nops, so a TN_FAST site is left with only its USDT one.
 */
static void follow_moved_sites(struct reading *reading, const struct elf_file *file)
{
	note_place_vector probes = { 0 }, sites = { 0 };

	vector_for_each(probe, &reading->notes->probes)
		vector_push(&probes,
			    (struct note_place){ probe->provider, probe->name, &probe->site });
	vector_for_each(site, &reading->sites)
		vector_push(&sites, (struct note_place){ site->key.component, site->key.name,
							 &site->site });
	vector_sort(&probes, compare_places);
	vector_sort(&sites, compare_places);
	for (size_t first = 0, next = 0, count; first < sites.count; first += count) {
		const struct note_place *like = &sites.items[first];

		count = count_named(&sites, first, like);
		while (next < probes.count && compare_place_names(&probes.items[next], like) < 0)
			next++;
		if (count_named(&probes, next, like) != count)
			continue;
		for (size_t i = 0; i < count; i++) {
			const uint64_t address = probes.items[next + i].site->address;
			struct site_note *site = like[i].site;
			uint64_t offset;

			if (site->address == address ||
			    !elf_file_offset(file, address, 1, PF_X, &offset))
				continue;
			site->address = address;
			site->flags &= ~TN_I_FLAG_FAST;
			site->nop_distance = 0;
		}
	}
	vector_free(&probes);
	vector_free(&sites);
}

/*
 * A probe whose own notes are damaged stays as a plain USDT probe. Each site decodes and keeps its
 * own copy of its text, so a note that sites share counts towards the limit once for each.
 */
static bool pair_notes(struct reading *reading)
{
	size_t paired = 0, size = 0;

	if (!reading->sites.count)
		return true;
	vector_sort(&reading->counters, compare_counters);
	vector_sort(&reading->texts, compare_keys);
	vector_sort(&reading->sites, compare_sites);
	vector_for_each(probe, &reading->notes->probes) {
		const struct keyed_site wanted = { { probe->provider, probe->name }, probe->site };
		struct keyed_site *found =
			bsearch(&wanted, reading->sites.items, reading->sites.count, sizeof(wanted),
				compare_sites);
		const struct text_note *text = found ? find_text(reading, &found->key) : NULL;

		if (!text)
			continue;
		found->probe = probe;
		probe->is_ours = true;
		probe->site = found->site;
		probe->text = *text;
		probe->counter = find_counter(reading, probe);
		paired++;
		size += text_size(probe);
		if (size > MAX_NOTE_BYTES)
			return false;
	}
	if (paired + reading->notes->damaged < reading->sites.count)
		reading->notes->damaged = reading->sites.count - paired;
	return true;
}

/* By all that decides how a hit reads. */
static int compare_contents(const void *left, const void *right)
{
	const struct keyed_site *a = left, *b = right;

	return compare_identities(&a->key, &b->key)
		       ?: compare_numbers(a->site.type, b->site.type)
		       ?: memcmp(a->site.kinds, b->site.kinds, sizeof(a->site.kinds))
		       ?: strcmp(a->probe->text.text, b->probe->text.text)
		       ?: strcmp(a->probe->text.file, b->probe->text.file);
}

/* The compiler may copy either of a site's two asm statements, so no address links their notes. */
static void pair_lane_notes(struct reading *reading)
{
	keyed_site_vector fast = { 0 };

	vector_for_each(site, &reading->sites) {
		if (site->probe && (site->site.flags & TN_I_FLAG_FAST))
			vector_push(&fast, *site);
	}
	vector_sort(&fast, compare_contents);
	vector_for_each(lane, &reading->lane_sites) {
		const struct text_note *text = fast.count ? find_text(reading, &lane->key) : NULL;
		const struct keyed_site *found =
			text ? bsearch(&(struct keyed_site){ lane->key, lane->site,
							     &(struct probe_note){
								     .text = *text } },
				       fast.items, fast.count, sizeof(*found), compare_contents)
			     : NULL;

		if (found)
			vector_push(
				&reading->notes->lane,
				(struct lane_note){ lane->site.address,
						    found->probe - reading->notes->probes.items });
	}
	vector_free(&fast);
}

int notes_read(const struct elf_file *file, struct notes *notes, struct error *error)
{
	const struct elf_section *base = elf_file_section(file, ".stapsdt.base");
	struct reading reading = { .notes = notes, .base = base ? base->header.sh_addr : 0 };
	int result;

	*notes = (struct notes){ 0 };
	result = parse_sections(&reading, file, "stapsdt", parse_stapsdt, error);
	if (!result)
		result = parse_sections(&reading, file, "tracenote", parse_ours, error);
	if (!result && reading.unknown_version)
		result = error_set(
			error, -EPROTONOSUPPORT,
			"%s has notes of version %u, and this tracenote reads up to version %d; upgrade tracenote",
			file->path, reading.unknown_version, TN_I_NOTE_VERSION);
	if (!has_same_addresses(&reading))
		follow_moved_sites(&reading, file);
	if (!result && !pair_notes(&reading))
		result = fail_too_large(file, "text in its sites", error);
	if (result)
		notes_free(notes);
	else
		pair_lane_notes(&reading);
	vector_free(&reading.lane_sites);
	vector_free(&reading.counters);
	vector_free(&reading.texts);
	vector_free(&reading.sites);
	return result;
}

void notes_free(struct notes *notes)
{
	vector_free(&notes->probes);
	vector_free(&notes->lane);
}
