/*
 * Numbers that the tracer prints as text, such as an errno or an IP address; and their byte order.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <pwd.h>
#include <signal.h>
#include <unistd.h>

#include "os/file.h"
#include "query/check/expression.h"
#include "query/ir/expression.h"
#include "query/ir/numbers.h"
#include "query/parse/constants.h"

#define MAC_SIZE 6
#define FILEID_KERNFS 0xfe

/* The kernel returns them negated. */
static void decode_errno(struct buffer *out, const char *value)
{
	buffer_add_string(out, strerror((int)llabs((int)word_at(value))));
}

static void decode_signal(struct buffer *out, const char *value)
{
	buffer_add_string(out, word_at(value) < NSIG ? strsignal((int)word_at(value)) : "N/A");
}

static void decode_syscall(struct buffer *out, const char *value)
{
	buffer_add_string(out, syscall_name(word_at(value)) ?: "N/A");
}

static void decode_user(struct buffer *out, const char *value)
{
	const struct passwd *user = getpwuid(word_at(value));

	if (user)
		buffer_add_string(out, user->pw_name);
	else
		buffer_add_decimal(out, word_at(value), 1);
}

/* A cgroup's id is the file handle of its folder. */
static void decode_cgroup(struct buffer *out, const char *value)
{
	const char *root = access("/sys/fs/cgroup/unified", F_OK) ? "/sys/fs/cgroup"
								  : "/sys/fs/cgroup/unified";
	struct file_handle *handle = memory_zeroed(1, sizeof(*handle) + WORD);
	int mount = open(root, O_RDONLY | O_CLOEXEC), fd;
	char *path;

	handle->handle_bytes = WORD;
	handle->handle_type = FILEID_KERNFS;
	memcpy(handle->f_handle, value, WORD);
	fd = open_by_handle_at(mount, handle, O_PATH | O_CLOEXEC);
	path = file_path_of_descriptor(fd);
	if (strlen(path) >= strlen(root))
		buffer_printf(out, "unified:%s", path[strlen(root)] ? path + strlen(root) : "/");
	else
		buffer_add_decimal(out, word_at(value), 1);
	free(path);
	free(handle);
	file_close(&fd);
	file_close(&mount);
}

/* The value is a family, and then 16 bytes. */
static void decode_address(struct buffer *out, const char *value)
{
	char text[INET6_ADDRSTRLEN];

	buffer_add_string(out,
			  inet_ntop((int)word_at(value), value + WORD, text, sizeof(text)) ?: "");
}

static void decode_mac(struct buffer *out, const char *value)
{
	for (size_t i = 0; i < MAC_SIZE; i++)
		buffer_printf(out, i ? ":%02X" : "%02X", (unsigned char)value[i]);
}

#define CODE(what, words, function)                                                 \
	&(const struct type)                                                        \
	{                                                                           \
		FORM_CODE, (words)*WORD, WORD, .name = (what), .decode = (function) \
	}

static const struct type *check_code(struct checker *checker, struct node *call)
{
	check_number(checker, call->left);
	if (call->left->next)
		check_literal(checker, call->left->next, "a hierarchy");
	return call->builtin->type;
}

static void lower_code(struct lowering *lowering, const struct node *call, uint32_t to)
{
	ir_move(lowering->ir, to, lower_word(lowering, call->left));
}

static void lower_username(struct lowering *lowering, const struct node *node, uint32_t to)
{
	(void)node;
	ir_add(lowering->ir,
	       (struct instruction){ OP_BUILTIN, to, .size = WORD,
				     .builtin = script_find_builtin(lowering->script, "uid") });
}

/* How many bytes an array has, be it of char; 0 for anything else. */
static uint32_t array_size(const struct node *node)
{
	return node->type->form == FORM_ARRAY                               ? node->type->size
	       : node->type->form == FORM_STRING && node_is_in_memory(node) ? node->field.type->size
									    : 0;
}

/* An array of char is read again, as its value stops at a NUL. */
static void lower_bytes(struct lowering *lowering, const struct node *node, uint32_t to,
			uint32_t size)
{
	if (node->type->form == FORM_STRING || node->type->form == FORM_POINTER)
		ir_read(lowering->ir, to, size, lower_address(lowering, node), constant(size));
	else
		ir_copy_bytes(lowering->ir, to, lower_to_slot(lowering, node, node->type), size);
}

/* `number` becomes the address's size. */
static const struct type *check_ntop(struct checker *checker, struct node *call)
{
	struct node *address = call->left->next ?: call->left;

	if (call->left->next)
		check_number(checker, call->left);
	call->number = check_value(checker, address)->form == FORM_INTEGER ? sizeof(struct in_addr)
									   : array_size(address);
	if (call->number != sizeof(struct in_addr) && call->number != sizeof(struct in6_addr))
		checker_fail(
			checker, address,
			"this is not an IP address; give an integer, or an array of 4 or 16 bytes");
	return call->builtin->type;
}

static void lower_ntop(struct lowering *lowering, const struct node *call, uint32_t to)
{
	ir_zero(lowering->ir, to, call->type->size);
	ir_move(lowering->ir, to,
		call->left->next
			? lower_word(lowering, call->left)
			: constant(call->number == sizeof(struct in_addr) ? AF_INET : AF_INET6));
	lower_bytes(lowering, call->left->next ?: call->left, to + WORD, call->number);
}

static const struct type *check_pton(struct checker *checker, struct node *call)
{
	const char *text = check_literal(checker, call->left, "an address");
	struct in6_addr address;

	call->number = strchr(text, ':') ? AF_INET6 : AF_INET;
	if (inet_pton((int)call->number, text, &address) != 1)
		checker_fail(checker, call->left,
			     "this is not an IP address; write one as \"127.0.0.1\" or \"::1\"");
	return type_array(checker->source, type_integer(checker->source, 1, false),
			  call->number == AF_INET ? sizeof(struct in_addr) : sizeof(address));
}

static void lower_pton(struct lowering *lowering, const struct node *call, uint32_t to)
{
	char address[sizeof(struct in6_addr)] = { 0 };

	inet_pton((int)call->number, call->left->name, address);
	for (uint32_t at = 0; at < call->type->size; at += WORD)
		ir_move(lowering->ir, to + at, constant(word_at(address + at)));
}

static const struct type *check_macaddr(struct checker *checker, struct node *call)
{
	if (check_value(checker, call->left)->form != FORM_POINTER &&
	    array_size(call->left) != MAC_SIZE)
		checker_fail(checker, call->left,
			     "this is not a MAC address; give an array of 6 bytes, or a pointer");
	return call->builtin->type;
}

static void lower_macaddr(struct lowering *lowering, const struct node *call, uint32_t to)
{
	lower_bytes(lowering, call->left, to, MAC_SIZE);
}

/* A literal has the least size that holds it, so that bswap(8080) is a port. */
static const struct type *check_bswap(struct checker *checker, struct node *call)
{
	uint64_t size = check_number(checker, call->left)->size;

	while (call->left->kind == NODE_INTEGER && size > 1 &&
	       !(call->left->number >> (8 * size / 2)))
		size /= 2;
	return type_integer(checker->source, size, false);
}

static void lower_bswap(struct lowering *lowering, const struct node *call, uint32_t to)
{
	const struct term value = lower_word(lowering, call->left);
	struct ir_builder *ir = lowering->ir;
	struct term swapped = constant(0);

	for (uint64_t i = 0; i < call->type->size; i++) {
		const struct term byte = number_extend(
			ir, ir_compute(ir, OP_SHIFT_RIGHT, value, constant(8 * i)), 8, false);

		swapped = ir_compute(ir, OP_OR, byte,
				     ir_compute(ir, OP_SHIFT_LEFT, swapped, constant(8)));
	}
	ir_move(ir, to, swapped);
}

const struct builtin code_builtins[] = {
	{ "strerror", "ERRNO", 1, 1, CODE("errno", 1, decode_errno), .check = check_code,
	  .lower = lower_code },
	{ "signal_name", "SIGNAL", 1, 1, CODE("signal", 1, decode_signal), .check = check_code,
	  .lower = lower_code },
	{ "syscall_name", "NUMBER", 1, 1, CODE("system call", 1, decode_syscall),
	  .check = check_code, .lower = lower_code },
	{ "cgroup_path", "ID", 1, 2, CODE("cgroup", 1, decode_cgroup), .unrecorded = "cgroup",
	  .check = check_code, .lower = lower_code },
	{ "username", .type = CODE("user", 1, decode_user), .unrecorded = "uid",
	  .lower = lower_username },
	{ "ntop", "[FAMILY, ]ADDRESS", 1, 2, CODE("IP address", 3, decode_address),
	  .check = check_ntop, .lower = lower_ntop },
	{ "pton", "TEXT", 1, 1, .check = check_pton, .lower = lower_pton },
	{ "macaddr", "ADDRESS", 1, 1, CODE("MAC address", 1, decode_mac), .check = check_macaddr,
	  .lower = lower_macaddr },
	{ "bswap", "NUMBER", 1, 1, .span_timing = SPAN_WITH_ARGUMENTS, .check = check_bswap,
	  .lower = lower_bswap },
	{ 0 },
};
