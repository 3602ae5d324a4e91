/* Usage: floor PID FILE. Keeps an empty BPF program on every site, as tracenote would attach it. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "catalog/load.h"
#include "kernel/attach.h"

static int attach_empty_program(pid_t pid, const char *path, struct error *error)
{
	static const struct descriptions none;
	const struct load_request load = { open(path, O_RDONLY), path, .descriptions = &none };
	struct attach_request request = { .fd = load.fd, .path = path, .pid = pid };
	struct object *object = NULL;
	struct features features;
	int result = features_detect(&features, error);

	result = result ? result : catalog_load(catalog_new(), &load, &object, error);
	if (!object)
		return result ? result : error_set(error, -ENOENT, "%s has no sites", path);
	vector_for_each(site, &object->sites)
		points_add_site(&request.points, &features, *site, 0);
	result = attach_set_update(
		attach_set_new(loop_new(), &features,
			       empty_program_load(features_attach_type(&features)), false),
		&request, error);
	vector_free(&request.points);
	return result;
}

int main(int argc, char **argv)
{
	struct error error;

	if (argc != 3)
		return 2;
	if (attach_empty_program((pid_t)strtol(argv[1], NULL, 10), argv[2], &error) < 0) {
		error_print(&error);
		return 1;
	}
	puts("ready");
	fflush(stdout);
	return pause();
}
