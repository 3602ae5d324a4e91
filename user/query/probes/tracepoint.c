#include "query/probes/tracepoint.h"

#include <ctype.h>
#include <linux/perf_event.h>

#include "kernel/perf_event.h"
#include "query/bpf/emitter.h"
#include "query/ir/numbers.h"
#include "query/ir/strings.h"
#include "query/parse/type_name.h"
#include "query/plan/matching.h"
#include "query/probes/kernel.h"
#include "query/probes/parameters.h"
#include "util/text.h"

/*
 * Such a field is 16 bits of an offset, from the record's start or the field's end, and a length.
 */
#define FROM_RECORD "__data_loc "
#define FROM_FIELD "__rel_loc "
#define LOCATION_MASK 0xffff

static void parse_tracepoint(struct source *source, const struct probe_parts *parts,
			     struct probe *probe)
{
	probe->name = parts->items[parts->count - 1];
	probe->provider = parts->count == 3 ? probe_part(parts, 1) : NULL;
	if (parts->count == 1 || parts->count > 3 || !*probe->name)
		source_fail(source, probe->at, "write this probe as tracepoint:CATEGORY:NAME");
}

static uint32_t number_after(const char *line, const char *label)
{
	const char *found = strstr(line, label);

	return found ? strtoul(found + strlen(label), NULL, 10) : 0;
}

/* `line` is as in `char comm[16]; offset:8; size:16; signed:0;`. */
static struct typed_parameter read_field(struct source *source, char *line)
{
	char *declaration = strsep(&line, ";"), *end = declaration + strlen(declaration), *name;
	struct typed_parameter field = { .offset = number_after(line ?: "", "offset:"),
					 .size = number_after(line ?: "", "size:"),
					 .is_signed = number_after(line ?: "", "signed:") };

	if (text_ends_with(declaration, "]") && strchr(declaration, '['))
		end = strchr(declaration, '[');
	for (name = end;
	     name > declaration && (isalnum((unsigned char)name[-1]) || name[-1] == '_');)
		name--;
	field.name = source_keep(source, string_slice(name, end - name));
	*name = '\0';
	field.spelling = source_keep(source, string_format("%s%s", text_trim(declaration), end));
	return field;
}

/*
 * The common fields are not there, as the kernel overwrites them before it runs a program. Nor are
 * a system call's copies of its strings, which it makes only afterwards.
 */
static const struct parameter_list *read_fields(struct source *source, const char *event,
						char *format)
{
	struct parameter_list *list = source_allocate(source, 1, sizeof(*list));
	VECTOR(struct typed_parameter) fields = { 0 };
	struct buffer signature = { 0 };

	buffer_printf(&signature, "%.*s", (int)strcspn(event, "/"), event);
	for (char *line; (line = strsep(&format, "\n"));) {
		if (!text_starts_with(line, "\tfield:") || number_after(line, "offset:") < WORD ||
		    (text_starts_with(event, "syscalls/") && strstr(line, FROM_RECORD)))
			continue;
		buffer_add_string(&signature, line);
		vector_push(&fields, read_field(source, line + strlen("\tfield:")));
	}
	*list = (struct parameter_list){ source_keep(source, string_copy(event)), NULL,
					 source_keep(source, buffer_string(&signature)),
					 fields.count,
					 fields.count ? source_keep(source, fields.items) : NULL };
	return list;
}

static int bind_event(struct plan *plan, struct probe *probe, const char *event,
		      struct error *error)
{
	const int category = (int)strcspn(event, "/");
	struct probe_site *site = kernel_probe_bind(
		plan, probe,
		string_format("tracepoint:%.*s:%s", category, event, event + category + 1));
	struct buffer format = { 0 };
	int result;

	if (!site || (plan->is_for_listing && !plan->lists_arguments))
		return 0;
	result = tracefs_read_format(&plan->tracefs, event, &format);
	site->id = number_after(buffer_string(&format), "ID:");
	if (kernel_probe_wants_arguments(plan, probe))
		site->parameters = read_fields(&plan->script->source, event, format.data);
	buffer_free(&format);
	return result ? error_set(error, -EIO, "cannot read the format of %s: %s; run as root",
				  event, strerror(-result))
		      : 0;
}

/* The same name in another category, or else a like name. It is kept in `events`. */
static const char *find_nearest(struct plan *plan, const struct probe *probe, string_vector *events)
{
	struct suggestion suggestion = { probe->name };

	tracefs_find_events(&plan->tracefs, "*", probe->name, events);
	if (events->count) {
		*strchr(events->items[0], '/') = ':';
		return events->items[0];
	}
	tracefs_find_events(&plan->tracefs, probe->provider ?: "*", "*", events);
	vector_for_each(event, events)
		suggestion_consider(&suggestion, strchr(*event, '/') + 1);
	return suggestion.best;
}

static int bind_tracepoint(struct plan *plan, struct probe *probe, struct error *error)
{
	const char *nearest = NULL;
	string_vector events = { 0 };
	int result = tracefs_open(&plan->tracefs, error);

	if (!result)
		tracefs_find_events(&plan->tracefs, probe->provider ?: "*", probe->name, &events);
	for (size_t i = 0; !result && i < events.count; i++)
		result = bind_event(plan, probe, events.items[i], error);
	if (!result && !events.count)
		nearest = find_nearest(plan, probe, &events);
	result = result ?: kernel_probe_conclude(plan, probe, nearest, error);
	string_vector_free(&events);
	return result;
}

/* The type that a located field points at, or NULL for any other field. */
static const char *located_type(const struct typed_parameter *field)
{
	return text_starts_with(field->spelling, FROM_RECORD)
		       ? field->spelling + strlen(FROM_RECORD)
	       : text_starts_with(field->spelling, FROM_FIELD)
		       ? field->spelling + strlen(FROM_FIELD)
		       : NULL;
}

/* A system call's argument takes a word whatever its type, and the rest of that may be anything. */
static const struct type *type_of(struct script *script, const struct typed_parameter *field,
				  bool is_in_call)
{
	const bool is_plain = !is_in_call && !strpbrk(field->spelling, "*[") &&
			      !strstr(field->spelling, "enum ") && field->size &&
			      field->size <= WORD;
	const bool is_array = strchr(field->spelling, '[');
	const char *located = located_type(field);
	const struct type *declared =
		is_plain ? NULL : type_from_spelling(script, located ?: field->spelling);
	struct source *source = &script->source;
	struct type *integer;

	/* Data of varying length, which follows the fields. */
	if (declared && (located || !field->size))
		return declared->form == FORM_STRING
			       ? type_new(source, FORM_STRING, script->string_length + 1)
			       : type_pointer(source, declared->element ?: declared);
	if (declared && declared->form == FORM_STRING)
		return type_new(source, FORM_STRING, field->size + 1);
	if (declared && declared->size <= field->size &&
	    (declared->form == FORM_POINTER || declared->form == FORM_ARRAY ||
	     declared->enumeration))
		return declared;
	/* A type that we do not know is its bytes. */
	if (field->size > WORD || is_array || located)
		return located || !field->size
			       ? type_pointer(source, &type_char)
			       : type_array(source, type_integer(source, 1, false), field->size);
	integer = declared && declared->form == FORM_INTEGER
			  ? type_copy(source, declared)
			  : type_integer(source, field->size, field->is_signed);
	integer->is_declared = true;
	return integer;
}

static const struct type *check_field(struct checker *checker, struct node *node)
{
	const struct typed_parameter *field = find_parameter(checker, node);
	const char *event = checker->instance->parameters->function;
	const bool is_in_call = text_starts_with(event, "syscalls/");

	if (field->size > QUERY_MAX_VALUE_SIZE)
		checker_fail(checker, node, "this field has over %d bytes; use the rawtracepoint",
			     QUERY_MAX_VALUE_SIZE);
	/* The process chooses these addresses, so one into the kernel must not be followed. */
	return type_in_space(checker->source, type_of(checker->script, field, is_in_call),
			     is_in_call || text_starts_with(event, "raw_syscalls/") ? SPACE_USER
										    : SPACE_ANY);
}

/* `a` is an offset in the record, and `b` a size. */
static void emit_field(struct emitter *emitter, const struct instruction *step)
{
	static const uint8_t widths[] = { [1] = BPF_B, [2] = BPF_H, [4] = BPF_W, [WORD] = BPF_DW };

	emit_raw(emitter->out, BPF_LDX | BPF_MEM | widths[step->b.number], R0, CONTEXT,
		 (int)step->a.number, 0);
	emit_store(emitter->out, step->to, R0);
}

static void emit_record(struct emitter *emitter, const struct instruction *step)
{
	emit_store(emitter->out, step->to, CONTEXT);
}

static struct address address_in_record(struct ir_builder *ir, struct term offset)
{
	static const struct builtin record = { "record", .stores_pointer = true,
					       .emit = emit_record };
	const uint32_t start = ir_allocate(ir, WORD);

	ir_add(ir, (struct instruction){ OP_BUILTIN, start, .size = WORD, .builtin = &record });
	return (struct address){ ir_compute(ir, OP_ADD, in_slot(start), offset), true };
}

/* The verifier allows a direct load only of a whole, aligned number. */
static void load(struct ir_builder *ir, uint32_t to, uint32_t offset, uint32_t size)
{
	static const struct builtin field = { "field", .emit = emit_field };

	if (size <= WORD && !(size & (size - 1)) && offset % size == 0)
		ir_add(ir, (struct instruction){ OP_BUILTIN, to, constant(offset), constant(size),
						 .size = WORD, .builtin = &field });
	else
		ir_read(ir, to, size, address_in_record(ir, constant(offset)), constant(size));
}

static void lower_field(struct lowering *lowering, const struct node *node, uint32_t to)
{
	const struct typed_parameter *field = &lowering->parameters->items[node->number];
	const bool is_located = located_type(field) != NULL;
	const struct type *type = node->type;
	struct term offset = constant(field->offset);
	struct ir_builder *ir = lowering->ir;

	if (is_located) {
		load(ir, to, field->offset, field->size);
		offset = ir_compute(ir, OP_ADD,
				    ir_compute(ir, OP_AND, in_slot(to), constant(LOCATION_MASK)),
				    constant(text_starts_with(field->spelling, FROM_FIELD)
						     ? field->offset + field->size
						     : 0));
	}
	if (type->form == FORM_STRING) {
		ir_string_read_whole(
			ir, (struct string_slot){ to, type->size }, address_in_record(ir, offset),
			constant(is_located || !field->size ? UINT64_MAX : field->size), "");
	} else if (is_located || !field->size) {
		ir_move(ir, to, address_in_record(ir, offset).value);
	} else {
		load(ir, to, field->offset, type->size);
		if (type->is_signed)
			ir_move(ir, to, number_cast(ir, in_slot(to), type));
	}
}

/* The program runs on every CPU, whichever one the event is opened for. */
static int attach(struct query_programs *programs, const struct attached_program *program,
		  struct error *error)
{
	const struct probe_site *site = program->sites.items[0];
	const struct perf_event_attr attributes = { PERF_TYPE_TRACEPOINT, sizeof(attributes),
						    site->id };

	return kernel_probe_keep(programs, site, perf_event_open_with(&attributes, 0, program->fd),
				 error);
}

const struct probe_type probe_type_tracepoint = {
	.name = "tracepoint",
	.aliases = " t ",
	.traits = KERNEL_TRAITS,
	.parse = parse_tracepoint,
	.check_named_argument = check_field,
	.lower_named_argument = lower_field,
	.argument_hint = "use args.NAME; `tracenote query -l -v PROBE` lists those",
	.bind = bind_tracepoint,
	.program_type = BPF_PROG_TYPE_TRACEPOINT,
	.alternative = "try the rawtracepoint of that name",
	.attach = attach,
};
