/*
 * Usage: floor PID FILE [FUNCTION]. Keeps an empty BPF program on every site, or on the function's
 * entry and exits, as tracenote would attach it.
 */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "catalog/load.h"
#include "disasm/function.h"
#include "kernel/attach.h"

static void add_function(struct attach_request *request, const char *name)
{
	struct code_files files = { 0 };
	struct code_file *code = code_file_open(&files, request->fd, request->path, NULL);
	function_probe_vector probes = { 0 };
	uint64_t address, offset;

	if (code && elf_file_find_symbol(&code->elf, name, &address))
		function_find_probes(code, elf_file_function_at(&code->elf, address), &probes);
	vector_for_each(probe, &probes) {
		if (elf_file_offset(&code->elf, probe->address, 1, PF_X, &offset))
			vector_push(&request->points, (struct probe_point){ offset });
	}
	vector_free(&probes);
	code_file_close(code);
	code_files_free(&files);
}

static int attach_empty_program(pid_t pid, const char *path, const char *function,
				struct error *error)
{
	static const struct descriptions none;
	const struct load_request load = { open(path, O_RDONLY), path, .descriptions = &none };
	struct attach_request request = { .fd = load.fd, .path = path, .pid = pid };
	struct object *object = NULL;
	struct features features;
	int result = features_detect(&features, error);

	result = result ? result : catalog_load(catalog_new(), &load, &object, error);
	if (function)
		add_function(&request, function);
	for (size_t i = 0; !function && object && i < object->sites.count; i++)
		points_add_site(&request.points, &features, object->sites.items[i], 0);
	if (!request.points.count)
		return result ? result : error_set(error, -ENOENT, "%s has no sites", path);
	result = attach_set_update(
		attach_set_new(loop_new(), &features,
			       empty_program_load(features_attach_type(&features), true), false),
		&request, error);
	vector_free(&request.points);
	return result;
}

int main(int argc, char **argv)
{
	struct error error;

	if (argc != 3 && argc != 4)
		return 2;
	if (attach_empty_program((pid_t)strtol(argv[1], NULL, 10), argv[2], argv[3], &error) < 0) {
		error_print(&error);
		return 1;
	}
	puts("ready");
	fflush(stdout);
	return pause();
}
