/*
 * Components that are registered at run time. They last as long as the process, so tracing takes no
 * lock.
 */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <tracenote/runtime.h>

#include "control.h"
#include "object.h"
#include "request.h"

#define MAX_COMPONENTS 512
#define MAX_TEMPLATES 4096
#define MAX_NAME_LENGTH 256

struct component {
	char *name;
	size_t count;
	struct probe_object probes;
	struct registered_template templates[];
};

static struct component *components[MAX_COMPONENTS];
static int component_count;
static pthread_mutex_t registering = PTHREAD_MUTEX_INITIALIZER;

static void lock(void)
{
	pthread_mutex_lock(&registering);
}

static void unlock(void)
{
	pthread_mutex_unlock(&registering);
}

static void hold_lock_over_forks(void)
{
	pthread_atfork(lock, unlock, unlock);
}

/* A name must be one that an option can select. */
static bool is_valid_name(const char *name)
{
	const size_t length =
		strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-");

	return length && length <= MAX_NAME_LENGTH && !name[length] &&
	       strcasecmp(name, "all") != 0 && strcasecmp(name, "tpnid") != 0 &&
	       strcasecmp(name, "tracenote") != 0;
}

static int parse_template(const char *spelling, struct registered_template *registered)
{
	if (!spelling || spelling[0] < '0' || spelling[0] > '5' || spelling[1] != ' ')
		return -EINVAL;
	/* OpenJ9's type 3, an entry with an exception, is taken as an entry. */
	registered->type = spelling[0] == '3' ? TN_I_TYPE_ENTRY : spelling[0] - '0';
	registered->spelling = strdup(spelling);
	if (!registered->spelling)
		return -ENOMEM;
	return template_parse(&registered->parsed,
			      registered->spelling + 1 + strspn(spelling + 1, " "))
		       ? -EINVAL
		       : 0;
}

static void free_component(struct component *component)
{
	for (size_t i = 0; i < component->count; i++)
		free(component->templates[i].spelling);
	free(component->name);
	free(component);
}

static int add_component(const char *name, const char *const *templates, size_t count)
{
	struct component *component =
		calloc(1, sizeof(*component) + count * sizeof(*component->templates));
	int result;

	if (!component)
		return -ENOMEM;
	component->count = count;
	component->name = strdup(name);
	result = component->name ? 0 : -ENOMEM;
	for (size_t i = 0; !result && i < count; i++)
		result = parse_template(templates[i], &component->templates[i]);
	if (!result)
		result = probe_object_load(name, component->templates, count, &component->probes);
	if (result) {
		free_component(component);
		return result;
	}
	components[component_count] = component;
	return __atomic_add_fetch(&component_count, 1, __ATOMIC_RELEASE);
}

static bool has_templates(const struct component *component, const char *const *templates,
			  size_t count)
{
	for (size_t i = 0; component->count == count && i < count; i++) {
		if (!templates[i] || strcmp(templates[i], component->templates[i].spelling) != 0)
			return false;
	}
	return component->count == count;
}

static int find_or_add_component(const char *name, const char *const *templates, size_t count)
{
	for (int i = 0; i < component_count; i++) {
		if (strcmp(components[i]->name, name) == 0)
			return has_templates(components[i], templates, count) ? i + 1 : -EEXIST;
	}
	return component_count < MAX_COMPONENTS ? add_component(name, templates, count) : -ENOSPC;
}

int tn_register(const char *name, const char *const *templates, size_t count)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	const int saved_errno = errno;
	int handle, cancel_state;

	if (!name || !is_valid_name(name) || !templates || !count)
		return -EINVAL;
	if (count > MAX_TEMPLATES)
		return -E2BIG;
	if (tracer_state() == -EPERM)
		return -EPERM;
	pthread_once(&once, hold_lock_over_forks);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	lock();
	handle = find_or_add_component(name, templates, count);
	unlock();
	pthread_setcancelstate(cancel_state, NULL);
	/*
	 * The answer does not matter: a tracer that is slow, or attaches later, finds the component
	 * in its next scan.
	 */
	if (handle > 0)
		request_make(REQUEST_REGISTER, "", 0);
	errno = saved_errno;
	return handle;
}

static bool value_fits(const struct tn_value *value, uint8_t wanted)
{
	switch (kind_class(wanted)) {
	case CLASS_FLOAT:
		return value->type == TN_DOUBLE;
	case CLASS_STRING:
		/* C's NULL is a void *. */
		return value->type == TN_STRING ||
		       (value->type == TN_POINTER && !value->as.pointer);
	case CLASS_POINTER:
		return value->type == TN_POINTER || value->type == TN_STRING ||
		       value->type == TN_INT64;
	default:
		return value->type == (kind_size(wanted) == sizeof(int64_t) ? TN_INT64 : TN_INT32);
	}
}

/* The stub has no type information for control-flow checks to find. */
#ifdef __clang__
__attribute__((no_sanitize("function", "cfi")))
#endif
static void
fire(const char *code, const struct parsed_template *parsed, const struct tn_value *values)
{
	uint64_t words[TEMPLATE_MAX_ARGUMENTS] = { 0 };

	for (size_t i = 0; i < parsed->argument_count; i++)
		words[i] = integer_extend(values[i].as.integer, kind_size(parsed->kinds[i]),
					  kind_class(parsed->kinds[i]) == CLASS_SIGNED);
	((probe_function *)code)(words[0], words[1], words[2], words[3], words[4], words[5],
				 words[6], words[7], words[8], words[9], words[10], words[11]);
}

int tn_tracev(int handle, int id, const struct tn_value *values, size_t count)
{
	const struct component *component;
	const struct parsed_template *parsed;

	if (handle < 1 || handle > __atomic_load_n(&component_count, __ATOMIC_ACQUIRE))
		return -EINVAL;
	component = components[handle - 1];
	if (id < 0 || (size_t)id >= component->count)
		return -EINVAL;
	parsed = &component->templates[id].parsed;
	if (count != parsed->argument_count || (count && !values))
		return -EINVAL;
	for (size_t i = 0; i < count; i++) {
		if (!value_fits(&values[i], parsed->kinds[i]))
			return -EINVAL;
	}
	if (component->probes.semaphores[id])
		fire(component->probes.code + (size_t)id * PROBE_CODE_SIZE, parsed, values);
	return 0;
}
