#include "query/engine/interpret.h"

struct machine {
	struct engine *engine;
	const struct instruction *code;
	const struct hit *hit;
	char *frame;
};

static uint64_t value_of(const struct machine *machine, struct term term)
{
	return term.is_slot ? word_at(machine->frame + term.number) : term.number;
}

static void put(const struct machine *machine, uint32_t slot, uint64_t word)
{
	memcpy(machine->frame + slot, &word, WORD);
}

/* Recorded strings are all the memory that there is. */
static enum value_status read_recorded(const struct machine *machine,
				       const struct instruction *read)
{
	const uint64_t address = value_of(machine, read->a), wanted = value_of(machine, read->b);
	const uint64_t index = (address - RECORDED_ADDRESS(0)) >> 16, skipped = (uint16_t)address;
	const struct value *value =
		index < machine->hit->value_count ? &machine->hit->values[index] : NULL;
	struct engine *engine = machine->engine;
	size_t left;

	memset(machine->frame + read->to, 0, round_to_words(read->size));
	if (!address && read->opcode == OP_READ_STRING)
		return VALUE_NULL;
	if (!value || !value->text || value->status == VALUE_UNREADABLE) {
		engine->faults[FAULT_READ]++;
		return VALUE_UNREADABLE;
	}
	left = skipped < value->length ? value->length - skipped : 0;
	if (left)
		memcpy(machine->frame + read->to, value->text + skipped,
		       strnlen(value->text + skipped, left < wanted ? left : wanted));
	engine->lacks_string |= read->opcode == OP_READ && wanted > left + 1;
	if (value->status != VALUE_CUT || left >= wanted)
		return VALUE_OK;
	engine->lacks_string |= !value->length;
	engine->faults[FAULT_CUT]++;
	return VALUE_CUT;
}

static void use_map(const struct machine *machine, const struct instruction *step)
{
	struct store *store = machine->engine->store;
	const char *key = machine->frame + step->a.number;
	char *to = machine->frame + step->to;

	if (step->opcode == OP_MAP_GET) {
		const bool is_found = store->get(store, step->map, key, step->size ? to : NULL);

		if (!is_found)
			memset(to, 0, step->size);
		put(machine, step->second, is_found);
	} else if (step->opcode == OP_MAP_SET) {
		put(machine, step->second,
		    store->set(store, step->map, key, machine->frame + step->b.number));
	} else if (step->opcode == OP_MAP_DELETE) {
		put(machine, step->second, store->remove(store, step->map, key));
	} else {
		put(machine, step->to,
		    store->update(store, step, key, value_of(machine, step->c),
				  value_of(machine, step->b)));
	}
}

static void append(const struct machine *machine, const struct instruction *step)
{
	const uint64_t length = word_at(machine->frame + step->second);
	const char *from = machine->frame + step->a.number;
	const size_t added = strnlen(from, step->size - 1 - length);

	memmove(machine->frame + step->to + length, from, added);
	put(machine, step->second, length + added);
}

static bool needs_kernel(const struct instruction *step)
{
	return step->opcode == OP_BUILTIN
		       ? step->builtin->needs_kernel
		       : (step->opcode == OP_READ || step->opcode == OP_READ_STRING) &&
				 step->c.number;
}

static void execute(const struct machine *machine, const struct instruction *step)
{
	struct store *store = machine->engine->store;
	char *frame = machine->frame;

	if (needs_kernel(step)) {
		store->run(store, step, frame);
		return;
	}
	switch (step->opcode) {
	case OP_APPEND:
		append(machine, step);
		break;
	case OP_COPY:
		memmove(frame + step->to, frame + step->a.number, step->size);
		break;
	case OP_ZERO:
		memset(frame + step->to, 0, step->size);
		break;
	case OP_DIFFER:
		put(machine, step->to,
		    memcmp(frame + step->a.number, frame + step->b.number, step->size) != 0);
		break;
	case OP_PICK:
		put(machine, step->to,
		    value_of(machine, step->b) > step->size
			    ? 0
			    : word_at(frame + step->a.number + value_of(machine, step->b)));
		break;
	case OP_PID:
		put(machine, step->to, machine->hit->pid);
		break;
	case OP_TID:
		put(machine, step->to, machine->hit->tid);
		break;
	case OP_THREAD:
		put(machine, step->to, (uint64_t)machine->hit->pid << 32 | machine->hit->tid);
		break;
	case OP_CLOCK_OFFSET:
		put(machine, step->to,
		    value_of(machine, step->a) == INPUT_CLOCK_WALL
			    ? machine->engine->output.wall_offset
			    : 0);
		break;
	case OP_BUILTIN:
		step->builtin->interpret(machine->hit, &machine->engine->frame[step->to / WORD]);
		break;
	case OP_READ:
		read_recorded(machine, step);
		break;
	case OP_READ_STRING:
		put(machine, step->second, read_recorded(machine, step));
		break;
	case OP_SEND:
		engine_take_message(machine->engine, frame + step->a.number);
		break;
	case OP_FAULT:
		machine->engine->faults[step->size]++;
		break;
	case OP_STOP:
		machine->engine->is_stopped = true;
		if (step->size)
			machine->engine->status = (uint8_t)value_of(machine, step->a);
		break;
	case OP_MAP_GET:
	case OP_MAP_SET:
	case OP_MAP_ADD:
	case OP_MAP_RAISE:
	case OP_MAP_DELETE:
		use_map(machine, step);
		break;
	default:
		put(machine, step->to,
		    opcode_evaluate(step->opcode, value_of(machine, step->a),
				    value_of(machine, step->b)));
	}
}

static bool run(const struct machine *machine, size_t next, size_t end);

static void run_loop(const struct machine *machine, size_t index)
{
	const struct instruction *loop = &machine->code[index];
	struct buffer entries = { 0 };
	size_t turns = loop->size, size = 0;

	/* A map that no site has given a type yet has no entries. */
	if (loop->map && !loop->map->is_fixed)
		return;
	if (loop->map) {
		machine->engine->store->take(machine->engine->store, loop->map, MAP_KEEP, &entries);
		size = map_key_size(loop->map) + map_value_size(loop->map);
		turns = entries.length / size;
	}
	for (size_t turn = 0; turn < turns; turn++) {
		if (entries.data)
			memcpy(machine->frame + loop->to, entries.data + turn * size, loop->size);
		if (!run(machine, index + 1, loop->label))
			break;
	}
	buffer_free(&entries);
}

/* Returns false at a break. */
static bool run(const struct machine *machine, size_t next, size_t end)
{
	for (; next < end; next++) {
		const struct instruction *step = &machine->code[next];

		switch (step->opcode) {
		case OP_LABEL:
			break;
		case OP_JUMP:
			next = step->label;
			break;
		case OP_JUMP_IF:
		case OP_JUMP_UNLESS:
			if ((step->opcode == OP_JUMP_IF) == (value_of(machine, step->a) != 0))
				next = step->label;
			break;
		case OP_LOOP:
		case OP_MAP_LOOP:
			run_loop(machine, next);
			next = step->label;
			break;
		case OP_BREAK:
			return false;
		default:
			execute(machine, step);
		}
	}
	return true;
}

void engine_interpret(struct engine *engine, const struct probe_site *site, const struct hit *hit)
{
	const struct routine *routine = site->routine;
	const struct machine machine = { engine, routine->instructions.items, hit,
					 (char *)engine->frame };

	if (routine->inputs[INPUT_PROBE])
		strncpy(machine.frame + routine->inputs[INPUT_PROBE], site->name, NAME_SIZE);
	if (routine->inputs[INPUT_SPAN_NAME])
		strncpy(machine.frame + routine->inputs[INPUT_SPAN_NAME], site->span_name,
			NAME_SIZE);
	if (routine->inputs[INPUT_SHORT_NAME])
		strncpy(machine.frame + routine->inputs[INPUT_SHORT_NAME], site->function,
			NAME_SIZE);
	run(&machine, 0, routine->instructions.count);
}
