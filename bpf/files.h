/* SPDX-License-Identifier: (MIT OR GPL-2.0) */
/* Names the file or the socket that a thread waits for, from the kernel's memory alone. */
#pragma once

#include "kernel.h"

#define MAX_PATH_STEPS 48
#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct qstr {
	const unsigned char *name;
};

struct dentry {
	struct dentry *d_parent;
	struct qstr d_name;
};

struct vfsmount {
	struct dentry *mnt_root;
};

struct mount {
	struct mount *mnt_parent;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
};

struct filename {
	const char *name;
};

struct nameidata {
	struct filename *name;
};

struct in6_addr {
	uint8_t bytes[16];
};

struct sock_common {
	uint32_t skc_daddr;
	uint16_t skc_dport;
	uint16_t skc_num;
	unsigned short skc_family;
	struct in6_addr skc_v6_daddr;
};

struct socket {
	struct sock_common *sk; /* the start of its struct sock */
};

struct sockaddr_un {
	char sun_path[108];
};

struct unix_address {
	struct sockaddr_un name[0];
};

struct unix_sock {
	struct unix_address *addr;
	struct unix_sock *peer;
};

#pragma clang attribute pop

#define offset_in(type, member) \
	__builtin_preserve_field_info(((type *)0)->member, BPF_FIELD_BYTE_OFFSET)

/* Goes up by one folder or one mount. Returns whether there is more. */
__noinline int climb_path(struct waited_file *out)
{
	const struct dentry *dentry;
	const struct mount *mount;
	uint64_t length;
	long size;

	if (!out)
		return false;
	dentry = (const struct dentry *)out->dentry;
	mount = (const struct mount *)out->mount;
	if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
		out->dentry = (uint64_t)BPF_CORE_READ(mount, mnt_mountpoint);
		out->mount = (uint64_t)BPF_CORE_READ(mount, mnt_parent);
	} else {
		length = out->length;
		KEEP_CHECKS(length);
		if (length >= FILE_NAMES_START_LIMIT)
			return false;
		size = bpf_probe_read_kernel_str(out->names + length, FILE_NAME_SIZE,
						 BPF_CORE_READ(dentry, d_name.name));
		if (size <= 0)
			return false;
		out->length += size;
		out->dentry = (uint64_t)BPF_CORE_READ(dentry, d_parent);
	}
	if (out->mount != (uint64_t)mount ||
	    (out->dentry != (uint64_t)dentry && dentry != BPF_CORE_READ(mount, mnt.mnt_root)))
		return true;
	out->naming = NAMED_UP_TO_ROOT;
	return false;
}

static __always_inline void name_by_path(struct waited_file *out, const char *path)
{
	if (bpf_probe_read_kernel_str(out->names, sizeof(out->names), path) > 1)
		out->naming = NAMED_BY_PATH;
}

/* NULL unless the file is a socket. */
static __always_inline const struct sock_common *socket_of(const struct file *file)
{
	const struct socket *socket = BPF_CORE_READ(file, private_data);

	return (BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) == S_IFSOCK
		       ? BPF_CORE_READ(socket, sk)
		       : NULL;
}

static __always_inline void describe_socket(struct waited_file *out, const struct sock_common *sock)
{
	const struct unix_sock *local = (const struct unix_sock *)sock;
	const char *address;

	out->family = BPF_CORE_READ(sock, skc_family);
	if (out->family == AF_UNIX && bpf_core_field_exists(local->peer)) {
		address = (const char *)(BPF_CORE_READ(local, peer, addr)
						 ?: BPF_CORE_READ(local, addr));
		name_by_path(out,
			     address + offset_in(struct unix_address, name) + sizeof(out->family));
		return;
	}
	if (out->family == AF_INET)
		bpf_core_read(out->peer, sizeof(uint32_t), &sock->skc_daddr);
	else if (out->family == AF_INET6 && bpf_core_field_exists(sock->skc_v6_daddr))
		bpf_core_read(out->peer, sizeof(out->peer), &sock->skc_v6_daddr);
	else
		return;
	out->peer_port = BPF_CORE_READ(sock, skc_dport);
	out->own_port = BPF_CORE_READ(sock, skc_num);
	out->naming = NAMED_BY_ADDRESS;
}

/* `address` is that of a struct file, or 0. */
__noinline int describe_file(struct waited_file *out, uint64_t address)
{
	const struct file *file = (const struct file *)address;
	const struct sock_common *sock = socket_of(file);

	if (!out || !file)
		return 0;
	out->mode = BPF_CORE_READ(file, f_inode, i_mode);
	if (sock) {
		describe_socket(out, sock);
		return 0;
	}
	out->naming = NAMED_PART_OF_WAY;
	out->dentry = (uint64_t)BPF_CORE_READ(file, f_path.dentry);
	out->mount = (uint64_t)BPF_CORE_READ(file, f_path.mnt) - offset_in(struct mount, mnt);
	for (int i = 0; i < MAX_PATH_STEPS && climb_path(out); i++)
		continue;
	return 0;
}

/* For a call such as open, while it looks its path up. Returns whether the task is doing that. */
static __always_inline bool describe_lookup(struct waited_file *out, const struct task_struct *task)
{
	const struct filename *sought = BPF_CORE_READ(task, nameidata, name);

	if (sought && bpf_core_field_exists(sought->name))
		name_by_path(out, BPF_CORE_READ(sought, name));
	return sought;
}
