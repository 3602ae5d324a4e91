/* Our reading of the running kernel's BTF, against libbpf's. */
#include "kernel/kernel_types.h"

#include <bpf/btf.h>

#include "unit.h"

TEST(every_named_member_is_where_libbpf_has_it)
{
	static const char *const names[] = { "task_struct", "pid", "inode", "linux_binprm" };
	struct btf *btf = btf__parse_raw("/sys/kernel/btf/vmlinux");
	struct kernel_types *types;

	if (!btf)
		skip();
	types = kernel_types_open();
	assert_non_null(types);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const struct btf_type *type = btf__type_by_id(
			btf, btf__find_by_name_kind(btf, names[i], BTF_KIND_STRUCT));

		assert_int_equal(kernel_types_size(types, names[i]), type->size);
		for (uint32_t member = 0; member < btf_vlen(type); member++) {
			const char *name =
				btf__name_by_offset(btf, btf_members(type)[member].name_off);

			if (*name)
				assert_int_equal(kernel_types_offset(types, names[i], name),
						 btf_member_bit_offset(type, member) / 8);
		}
	}
	assert_int_equal(kernel_types_offset(types, "task_struct", "pid.absent"), -ENOENT);
	assert_int_equal(kernel_types_size(types, "absent"), -ENOENT);
	kernel_types_close(types);
	btf__free(btf);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_named_member_is_where_libbpf_has_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
