#include "kernel/typed_hook.h"

#include <bpf/bpf.h>

#include "os/file.h"

#define HOOK_NAME_SIZE 64

/*
 * libbpf looks up the id itself unless the program has an attach_prog_fd. So typed_hook_set puts
 * the id in that field, and move_hook_id moves it to its own just before the load.
 */
static const struct hook_kind {
	const char *section;
	const char *type_prefix;
	enum bpf_attach_type attach_type;
	uint32_t type_kind;
} hook_kinds[] = {
	{ "iter/", "bpf_iter_", BPF_TRACE_ITER, BTF_KIND_FUNC },
	{ "tp_btf/", "btf_trace_", BPF_TRACE_RAW_TP, BTF_KIND_TYPEDEF },
};

static int move_hook_id(struct bpf_program *program, struct bpf_prog_load_opts *options,
			long unused)
{
	(void)program, (void)unused;
	options->attach_btf_id = options->attach_prog_fd;
	options->attach_prog_fd = 0;
	return 0;
}

static int attach_hook(const struct bpf_program *program, long unused, struct bpf_link **link)
{
	(void)unused;
	*link = bpf_program__expected_attach_type(program) == BPF_TRACE_ITER
			? bpf_program__attach_iter(program, NULL)
			: bpf_program__attach_trace(program);
	return *link ? 0 : errno_code();
}

__attribute__((constructor)) static void register_hook_kinds(void)
{
	LIBBPF_OPTS(libbpf_prog_handler_opts, options, .prog_prepare_load_fn = move_hook_id,
		    .prog_attach_fn = attach_hook);

	for (size_t i = 0; i < ARRAY_SIZE(hook_kinds); i++)
		libbpf_register_prog_handler(hook_kinds[i].section, BPF_PROG_TYPE_TRACING,
					     hook_kinds[i].attach_type, &options);
}

int typed_hook_set(const struct kernel_types *types, struct bpf_program *program)
{
	const char *section = bpf_program__section_name(program);

	for (size_t i = 0; bpf_program__autoload(program) && i < ARRAY_SIZE(hook_kinds); i++) {
		const struct hook_kind *kind = &hook_kinds[i];
		const size_t length = strlen(kind->section);
		char name[HOOK_NAME_SIZE];
		int id;

		if (strncmp(section, kind->section, length) != 0)
			continue;
		snprintf(name, sizeof(name), "%s%s", kind->type_prefix, section + length);
		id = kernel_types_id(types, kind->type_kind, name);
		return id < 0 ? id : bpf_program__set_attach_target(program, id, NULL);
	}
	return 0;
}
