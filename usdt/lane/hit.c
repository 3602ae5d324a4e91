/*
 * Writes a hit to its CPU's ring. It makes no system call, takes no lock while there is rseq, and
 * is safe in a signal handler. Each entry point returns whether the site must still run the nop
 * that recorders probe.
 */
#define TN_I_LANE_CALLS
#include <limits.h>
#include <stdarg.h>
#include <tracenote.h>

#include "admit.h"
#include "commit.h"
#include "own.h"
#include "template/template.h"
#include "util/hints.h"

#define SHORT_ARGUMENTS 4
#define FRAMING_WORDS 2 /* the time and the trailer */
#define NEXT_IN_SEQUENCE (UINT64_C(1) << TRAILER_SEQUENCE)
/* The time and the arguments, each string, and the list's end. */
#define MAX_PARTS (2 + WIRE_MAX_ARGUMENTS)
/* For functions whose arrays are only ever indexed by bounded numbers. */
#define NO_STACK_PROTECTOR __attribute__((no_stack_protector))
/* The offset of a stub's second entry point, which is after the recorder's nop. */
#ifdef __x86_64__
#define STUB_FIRST_HALF 15
#else
#define STUB_FIRST_HALF 8
#endif

static inline volatile struct rseq *rseq_area(void)
{
	return (struct rseq *)((char *)__builtin_thread_pointer() + lane_process.rseq_offset);
}

static inline struct lane_ring *ring_of(struct lane_header *header, uint32_t index)
{
	return (struct lane_ring *)lane_at(header, LANE_RINGS) + index;
}

static inline uint8_t destinations_of(struct lane_header *header, const struct lane_site *site)
{
	return ((volatile uint8_t *)lane_at(header, LANE_DESTINATIONS))[site->number];
}

static inline bool copies_strings(uint8_t destinations)
{
	return (destinations & TO_ANY_WITH_ARGUMENTS) && !(destinations & LANE_REDACTS);
}

static inline uint64_t *counter_of(struct lane_header *header, uint32_t row,
				   const struct lane_site *site, bool is_recorded)
{
	struct lane_counters *counters = lane_at(header, lane_row_offset(&header->layout, row));

	return is_recorded ? &counters[site->number].recorded : &counters[site->number].counted;
}

static NEVER_INLINE void count(struct lane_header *header, const struct lane_site *site,
			       bool is_recorded)
{
	volatile struct rseq *area = rseq_area();

	for (uint32_t cpu;
	     LIKELY(header->has_rseq && (cpu = area->cpu_id) < header->layout.ring_count);) {
		uint64_t *counter = counter_of(header, cpu, site, is_recorded);
		const uint64_t before = *(volatile uint64_t *)counter;

		if (LIKELY(commit_word((struct commit){ area, cpu, counter, before, before + 1 })))
			return;
	}
	__atomic_add_fetch(counter_of(header, header->layout.ring_count, site, is_recorded), 1,
			   __ATOMIC_RELEASE);
}

static inline uint64_t make_trailer(const struct lane_site *site, uint8_t destinations,
				    uint64_t words)
{
	return lane_thread.stamp | (uint64_t)(destinations & TO_ANY) << TRAILER_DESTINATIONS |
	       (uint64_t)site->number << TRAILER_SITE | words;
}

/* ---- Any hit ---- */

/* The next step in writing a record: the record itself, or padding up to the ring's end. */
struct step {
	uint64_t expected, head;
	uint64_t *out, *last;
	const struct part *parts;
	uint64_t trailer;
};

static ALWAYS_INLINE struct step plan_step(struct lane_header *header, uint32_t ring,
					   const struct part *parts, uint64_t trailer)
{
	static const struct part padding[2] = { { "" } };
	const uint64_t head = __atomic_load_n(&ring_of(header, ring)->head, __ATOMIC_RELAXED);
	const uint64_t size = header->layout.ring_words, start = head & (size - 1);
	uint64_t *out =
		(uint64_t *)lane_at(header, lane_data_offset(&header->layout, ring)) + start;
	uint64_t words = trailer_get(trailer, TRAILER_WORDS, TRAILER_SITE);

	if (UNLIKELY(start + words > size)) {
		trailer = words = size - start;
		parts = padding;
	}
	return (struct step){ head, lane_head(head + words), out, out + words - 1, parts, trailer };
}

/* These two return false if there is no ring for the thread. */
static ALWAYS_INLINE bool write_on_cpu(struct lane_header *header, const struct part *parts,
				       uint64_t trailer)
{
	volatile struct rseq *area = rseq_area();

	for (uint32_t cpu; LIKELY((cpu = area->cpu_id) < header->layout.ring_count);) {
		const struct step step = plan_step(header, cpu, parts, trailer);

		if (LIKELY(commit_parts((struct commit){ area, cpu, &ring_of(header, cpu)->head,
							 step.expected, step.head },
					step.out, step.parts, step.last, step.trailer) &&
			   step.parts == parts))
			return true;
	}
	return false;
}

static void copy_step(const struct step *step)
{
	char *out = (char *)step->out;

	for (const struct part *part = step->parts; part->bytes; out += part++->step)
		memcpy(mempcpy(out, part->bytes, part->size), &part->end, sizeof(part->end));
	*step->last = step->trailer;
}

/* It never waits for a lock, whose holder may be preempted, or be this thread outside a handler. */
static NEVER_INLINE bool write_under_lock(struct lane_header *header, const struct part *parts,
					  uint64_t trailer)
{
	const uint32_t tid = trailer_get(trailer, TRAILER_TID, TRAILER_SEQUENCE);

	for (uint32_t i = 0; i < header->layout.ring_count; i++) {
		const uint32_t index = (tid + i) % header->layout.ring_count;
		struct lane_ring *ring = ring_of(header, index);
		struct step step;

		if (__atomic_exchange_n(&ring->lock, 1, __ATOMIC_ACQUIRE))
			continue;
		do {
			step = plan_step(header, index, parts, trailer);
			__atomic_thread_fence(__ATOMIC_RELEASE);
			copy_step(&step);
			__atomic_store_n(&ring->head, step.head, __ATOMIC_RELEASE);
		} while (step.parts != parts);
		__atomic_store_n(&ring->lock, 0, __ATOMIC_RELEASE);
		return true;
	}
	return false;
}

/* Finds a site's strings. It is done at its first hit, so that a program starts no slower. */
static NEVER_INLINE uint16_t learn_traits(struct lane_site *site, const char *text)
{
	uint16_t traits = __atomic_load_n(&site->traits, __ATOMIC_RELAXED) & TRAIT_KEYED;
	uint16_t precisions = 0;
	struct parsed_template parsed;

	/* These follow a record of another thread. */
	if (traits || site->type_and_level >> TYPE_SHIFT == TN_I_TYPE_LINK_IN)
		traits |= TRAIT_FENCED;
	if (template_parse(&parsed, text ? text : ""))
		parsed.conversion_count = 0;
	for (size_t i = 0; i < parsed.conversion_count; i++) {
		const struct conversion *each = &parsed.conversions[i];

		if (each->letter != 's' || each->argument >= site->argument_count)
			continue;
		traits |= 1 << each->argument | (each->precision >= 0 ? TRAIT_FIXED_PRECISION : 0);
		precisions |= (each->precision == FIELD_FROM_ARGUMENT) << each->argument;
	}
	site->precisions = precisions;
	__atomic_store_n(&site->traits, traits, __ATOMIC_RELEASE);
	return traits;
}

static NEVER_INLINE int32_t fixed_precision(const char *text, size_t argument)
{
	struct parsed_template parsed;

	template_parse(&parsed, text);
	return template_conversion_of(&parsed, argument)->precision;
}

static inline uint64_t string_limit(const struct lane_header *header)
{
	const uint32_t limit = header->max_string_length;

	return limit < STRING_MAX_LENGTH ? limit : STRING_MAX_LENGTH;
}

/* Given the bytes before its padding and its trailer. */
static inline uint64_t record_words(uint64_t size)
{
	return (size + sizeof(uint64_t) - 1) / sizeof(uint64_t) + 1;
}

/* A negative precision is none. */
static ALWAYS_INLINE struct part string_part(const char *string, int32_t precision, uint64_t limit)
{
	/* One byte past the limit tells a string that was cut from one that just fits. */
	const uint64_t most = (uint32_t)precision <= limit ? (uint64_t)precision : limit + 1;
	const uint64_t length = string ? strnlen(string, most) : 0;

	if (UNLIKELY(!string))
		return (struct part){ "", 0, STRING_NULL << CHAR_BIT, STRING_END_SIZE };
	if (UNLIKELY(length > limit))
		return (struct part){ string, limit, STRING_CUT << CHAR_BIT,
				      limit + STRING_END_SIZE };
	return (struct part){ string, length, STRING_OK << CHAR_BIT, length + STRING_END_SIZE };
}

static ALWAYS_INLINE uint64_t read_time(struct lane_header *header, uint16_t traits)
{
	uint64_t ticks;

	if (UNLIKELY(header->gate.mode & LANE_USES_CLOCK))
		return lane_now();
	ticks = traits & TRAIT_FENCED ? lane_read_ticks_in_order() : lane_read_ticks();
	if (UNLIKELY(ticks > header->next_anchor))
		own_history_anchor(header);
	return ticks;
}

/* `words` has room for the time, and then the arguments. Returns whether there was a ring. */
static ALWAYS_INLINE bool record(struct lane_header *header, struct lane_site *site,
				 const char *text, uint8_t destinations, uint64_t *words)
{
	uint16_t traits = __atomic_load_n(&site->traits, __ATOMIC_ACQUIRE);
	const bool has_arguments = (destinations & TO_ANY_WITH_ARGUMENTS) || (traits & TRAIT_KEYED);
	uint64_t size = (1 + (has_arguments ? site->argument_count : 0)) * sizeof(uint64_t);
	struct part parts[MAX_PARTS], *next = parts;
	uint64_t trailer;

	if (UNLIKELY(traits & TRAIT_UNPARSED))
		traits = learn_traits(site, text);
	*next++ = (struct part){ words, size, 0, size };
	for (uint32_t left = copies_strings(destinations) ? traits & ((1 << WIRE_MAX_ARGUMENTS) - 1)
							  : 0;
	     left; left &= left - 1, next++) {
		const uint32_t i = __builtin_ctz(left);
		const int32_t precision = site->precisions >> i & 1 ? (int32_t)words[i]
					  : UNLIKELY(traits & TRAIT_FIXED_PRECISION)
						  ? fixed_precision(text, i)
						  : FIELD_ABSENT;

		*next = string_part((const char *)words[1 + i], precision, string_limit(header));
		size += next->step;
	}
	next->bytes = NULL;
	trailer = make_trailer(site, destinations, record_words(size)) |
		  (uint64_t)lane_thread.has_break << TRAILER_AFTER_BREAK;
	words[0] = read_time(header, traits);
	return LIKELY(header->has_rseq) ? write_on_cpu(header, parts, trailer)
					: write_under_lock(header, parts, trailer);
}

/*
 * Under an owner that has BPF, a hit goes on to the kernel only if it is not dealt with here. Under
 * one that has none it always does, for any recorder that probes the nop without using the lane.
 */
static NEVER_INLINE int hit_any(struct lane_site *site, const char *text, uint64_t *words)
{
	struct lane_header *header = *lane_process.header;
	const uint64_t gate = header ? lane_read_gate(header).word : 0;
	const enum verdict verdict =
		LIKELY(gate && gate == lane_thread.gate) ? VERDICT_RECORD : admit(header, site);
	uint8_t destinations;
	bool has_kernel;

	if (UNLIKELY(verdict == VERDICT_KERNEL || !header))
		return true;
	has_kernel = header->gate.mode & LANE_HAS_KERNEL;
	destinations = destinations_of(header, site);
	if (UNLIKELY(verdict == VERDICT_SUSPENDED || !destinations))
		return !has_kernel || !destinations;
	if (destinations & TO_ANY_RECORD) {
		const bool is_written = record(header, site, text, destinations, words);

		if (UNLIKELY(!is_written && has_kernel))
			return true;
		lane_thread.stamp += NEXT_IN_SEQUENCE;
		lane_thread.has_break = !is_written;
	}
	count(header, site, destinations & TO_ANY_RECORD);
	if (UNLIKELY(lane_thread.has_break && (destinations & TO_ANY_RECORD))) {
		lane_thread.gate = 0;
		__atomic_add_fetch(&header->notices.drops, 1, __ATOMIC_RELEASE);
	}
	return !has_kernel;
}

int tn_lane_hit_many(void *site, const char *text, ...)
{
	uint64_t words[1 + WIRE_MAX_ARGUMENTS];
	va_list arguments;

	va_start(arguments, text);
	for (size_t i = 0; i < ((const struct lane_site *)site)->argument_count; i++)
		words[1 + i] = va_arg(arguments, unsigned long long);
	va_end(arguments);
	return hit_any(site, text, words);
}

/* ---- The usual hit: a few arguments, of which one may be a string ---- */

static NEVER_INLINE int hit_unusual(struct lane_site *site, const char *text, uint64_t a,
				    uint64_t b, uint64_t c, uint64_t d)
{
	uint64_t words[1 + SHORT_ARGUMENTS] = { 0, a, b, c, d };

	return hit_any(site, text, words);
}

/* Where a record goes. */
struct room {
	struct commit commit;
	uint64_t *out;
	uint64_t time;
	uint64_t trailer;
};

/* Returns false if anything is unusual. */
static ALWAYS_INLINE bool find_room(struct lane_header *header, const struct lane_site *site,
				    uint64_t words, struct room *room)
{
	const struct lane_places *places = &lane_thread.places;
	const uint8_t destinations = destinations_of(header, site);
	volatile struct rseq *area = rseq_area();
	const uint32_t cpu = area->cpu_id;
	uint64_t *ring, head, start;

	if (UNLIKELY(!(destinations & TO_ANY_WITH_ARGUMENTS) || cpu >= places->ring_count))
		return false;
	ring = &ring_of(header, cpu)->head;
	head = __atomic_load_n(ring, __ATOMIC_RELAXED);
	start = head & (places->ring_words - 1);
	*room = (struct room){ { area, cpu, ring, head, lane_head(head + words) },
			       (uint64_t *)(places->data + cpu * places->ring_size) + start,
			       lane_read_ticks(),
			       make_trailer(site, destinations, words) };
	return LIKELY(start + words <= places->ring_words && room->time <= header->next_anchor);
}

/* NULL unless the thread is known to be free to record. */
static ALWAYS_INLINE struct lane_header *open_header(void)
{
	struct lane_header *header = *lane_process.header;

	return LIKELY(header && lane_thread.gate && lane_read_gate(header).word == lane_thread.gate)
		       ? header
		       : NULL;
}

static ALWAYS_INLINE int finish(struct lane_header *header, const struct lane_site *site,
				struct commit commit)
{
	const struct lane_places *places = &lane_thread.places;
	struct lane_counters *row =
		(struct lane_counters *)(places->rows + commit.cpu * places->row_size);

	commit.word = &row[site->number].recorded;
	commit.expected = *(volatile uint64_t *)commit.word;
	commit.value = commit.expected + 1;
	lane_thread.stamp += NEXT_IN_SEQUENCE;
	if (UNLIKELY(!commit_word(commit)))
		count(header, site, true);
	return !(header->gate.mode & LANE_HAS_KERNEL);
}

/* They can be 0, if another thread has parsed the site since tn_lane_hit looked. */
static inline bool has_one_short_string(uint32_t traits)
{
	return traits && traits < 1 << SHORT_ARGUMENTS && !(traits & (traits - 1));
}

static NEVER_INLINE NO_STACK_PROTECTOR int hit_with_string(struct lane_site *site, const char *text,
							   uint64_t a, uint64_t b, uint64_t c,
							   uint64_t d)
{
	uint64_t words[1 + SHORT_ARGUMENTS] = { 0, a, b, c, d };
	struct lane_header *header = open_header();
	const uint32_t traits = __atomic_load_n(&site->traits, __ATOMIC_ACQUIRE);
	struct part parts[3];
	uint64_t size, count;
	struct room room;

	if (UNLIKELY(!header || !has_one_short_string(traits) || site->precisions ||
		     !copies_strings(destinations_of(header, site))))
		return hit_any(site, text, words);
	parts[1] = string_part((const char *)words[1 + __builtin_ctz(traits)], FIELD_ABSENT,
			       string_limit(header));
	size = (1 + site->argument_count) * sizeof(*words);
	parts[0] = (struct part){ words, size, 0, size };
	parts[2].bytes = NULL;
	count = record_words(size + parts[1].step);
	if (UNLIKELY(!find_room(header, site, count, &room)))
		return hit_any(site, text, words);
	words[0] = room.time;
	if (UNLIKELY(!commit_parts(room.commit, room.out, parts, room.out + count - 1,
				   room.trailer)))
		return hit_any(site, text, words);
	return finish(header, site, room.commit);
}

NO_STACK_PROTECTOR int tn_lane_hit(void *hit_site, const char *text, unsigned long long a,
				   unsigned long long b, unsigned long long c, unsigned long long d)
{
	struct lane_site *site = hit_site;
	struct lane_header *header;
	struct room room;

	if (site->traits)
		return hit_with_string(site, text, a, b, c, d);
	header = open_header();
	if (UNLIKELY(!header ||
		     !find_room(header, site, site->argument_count + FRAMING_WORDS, &room) ||
		     !commit_short(room.commit, room.out, room.time,
				   (const uint64_t[SHORT_ARGUMENTS]){ a, b, c, d },
				   site->argument_count, room.trailer)))
		return hit_unusual(site, NULL, a, b, c, d);
	return finish(header, site, room.commit);
}

/* Records a scope's exit, and returns the entry point of its stub that is still to be called. */
static inline char *leave(struct lane_site *site, uint64_t id)
{
	char *stub = lane_follow(&site->stub);

	return stub + (tn_lane_hit(site, NULL, id, 0, 0, 0) ? 0 : STUB_FIRST_HALF);
}

tn_i_stub *tn_lane_leave(void *site)
{
	return (tn_i_stub *)leave(site, 0);
}

tn_i_async_stub *tn_lane_leave_async(void *site, unsigned long long id)
{
	return (tn_i_async_stub *)leave(site, id);
}
