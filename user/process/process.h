/*
 * One live process, as /proc shows it. Its first thread may have exited. Each read is a helper call
 * (helper/call.h), and one that times out fails as if the process were gone.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "util/error.h"
#include "util/vector.h"

#define MAX_MAPS_SIZE ((size_t)512 << 20) /* of the text in /proc/PID/maps */

/* A mapping of a file. It is a private one, unless the function says otherwise. */
struct mapping {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	uint64_t inode;
	char *path;
};

struct thread_status {
	pid_t tid;            /* 0 if there is none */
	int64_t library_size; /* VmLib */
};

struct process_identity {
	pid_t thread;  /* a live one, or 0 */
	pid_t own_pid; /* in its own pid namespace */
	uid_t user;    /* the owner of the files that it makes */
};

typedef VECTOR(struct mapping) mapping_vector;
typedef VECTOR(pid_t) pid_vector;

/* Fails unless `pid` is a live process, not ourselves, whose memory we may read. */
int process_check(pid_t pid, struct error *error);
/* Describes a timeout on the process, and returns -ETIMEDOUT. */
int process_explain_wait(pid_t pid, struct error *error);
/* A thread through which /proc can show the process: the first, if it lives. 0 if none does. */
pid_t process_live_thread(pid_t pid);
/* The same, with a field that the same read of its status file gives. */
struct thread_status process_find_live_thread(pid_t pid);
struct process_identity process_identify(pid_t pid);
bool process_has_thread(pid_t pid, pid_t tid);
/* The caller frees it. */
char *process_command(pid_t pid);
/* The time that it has spent on CPUs, or 0 if it is gone. This is far cheaper than /proc. */
uint64_t process_cpu_time(pid_t pid);
bool process_runs_file(pid_t pid, int fd);
void process_list_threads(pid_t pid, pid_vector *tids);
void processes_list(pid_vector *pids);
void process_children(pid_t pid, pid_vector *children);

/* The rest take a live thread. */

/* Appends up to `limit` bytes of a file in /proc/TID. */
int process_read_file(pid_t thread, const char *name, size_t limit, struct buffer *out);
/* A number from /proc/TID/status, such as "PPid", or -1. */
int64_t process_status_field(pid_t thread, const char *name);
/* An entry of its auxiliary vector, or 0. */
uint64_t process_auxiliary_value(pid_t thread, uint64_t type);
/* Appends what it can, up to the first page that is not there. */
int process_read_memory_up_to(pid_t thread, uint64_t address, size_t size, struct buffer *out);
bool process_read_memory(pid_t thread, uint64_t address, void *bytes, size_t size);
/* Opens /proc/TID/mem for writing. The descriptor cannot reach a program that is executed later. */
int process_open_memory(pid_t thread);
/* Sets a semaphore through that descriptor. */
bool process_write_count(pid_t thread, int memory, uint64_t address, uint16_t count);
bool process_maps_file(pid_t thread, const struct mapping *mapping, int fd);
/* The executable ones. Past MAX_MAPS_SIZE it gives the first of them, and -EFBIG. */
int process_read_mappings(pid_t thread, mapping_vector *mappings);
/* Those with a permission, such as 'w'. */
int process_read_mappings_with(pid_t thread, char permission, mapping_vector *mappings);
/* The ones that are shared and writable. */
int process_read_shared_mappings(pid_t thread, mapping_vector *mappings);
bool mappings_have_inode(const mapping_vector *mappings, uint64_t inode);
void mappings_free(mapping_vector *mappings);
/* Opens the very file that is mapped, even if it was deleted or is in another mount namespace. */
int process_open_mapping(pid_t thread, const struct mapping *mapping);
