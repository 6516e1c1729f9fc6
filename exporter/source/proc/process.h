/* What the kernel tells about the process behind a ring. */
#ifndef EXPORTER_SOURCE_PROC_PROCESS_H
#define EXPORTER_SOURCE_PROC_PROCESS_H

#include "exporter/source/proc/file_access.h"
#include "shm/ring/layout.h"

struct process {
	/* 0 when the ring's PID means nothing here: it is from another namespace, or names a
	 * process that is not its owner's. */
	pid_t pid;
	struct file_user user;
	char root[32]; /* /proc/PID/root */
};

/* A process as it sees itself, which is how its rings name it. */
struct process_id {
	uint64_t pid_namespace; /* its inode, or 0 when unknown */
	uint32_t pid;
};

struct process_mapping {
	uint64_t start;
	uint64_t end;
	uint64_t device;
	uint64_t inode;
	bool deleted;
	const char *path;
};

struct process_usage {
	uint64_t own_ns;
	uint64_t children_ns; /* of those that it has reaped, rounded down to the kernel's ticks */
	uint64_t start_ticks;
	bool is_zombie;
	bool was_killed; /* for a zombie */
	char name[16];
};

typedef void process_mapping_callback(void *context, const struct process_mapping *mapping);

/* The inode of our own, or 0 when /proc does not show it. */
uint64_t process_own_pid_namespace(void);
struct process_id process_id_of(const struct segment_identity *identity);
/* `pid` is as /proc numbers it. False when it is gone, or hidden from us. */
bool process_read_id(pid_t pid, struct process_id *id);
/* An unknown namespace, as that of a host without /proc, equals none and may equal any. */
bool process_id_equals(struct process_id a, struct process_id b);
bool process_id_may_equal(struct process_id a, struct process_id b);

void process_init(struct process *process, const struct segment_identity *identity,
		  struct file_user user);
/* 0 when it can't be read. A zombie's can. */
uint64_t process_cpu_ns(const struct process *process);
/* Whether `pid` is exiting or a zombie, and already ran at `time_ns` on CLOCK_REALTIME. */
bool process_is_exiting(pid_t pid, uint64_t time_ns);
/* Whether `pid` is gone, or a zombie without threads. */
bool process_has_ended(pid_t pid);

/* Whether `pid` is a child of `parent` that has not ended. Both are as /proc numbers them. */
bool process_is_running_child(pid_t pid, pid_t parent);
/* False when it is gone, or hidden from us. */
bool process_read_usage(pid_t pid, struct process_usage *usage);
/* On CLOCK_BOOTTIME, rounded down to the kernel's ticks. */
uint64_t process_start_ns(const struct process_usage *usage);
void process_list_children_of(pid_t pid, void (*callback)(void *context, pid_t child),
			      void *context);
/* Whether the loader has mapped libringprof.so there. False also when we may not know. */
bool process_has_collector(pid_t pid);
/* The size of its libraries' code: far cheaper to learn than the mappings. 0 when unknown. */
uint64_t process_library_kib(const struct process *process);
/* Calls back for each executable mapping of a file. */
void process_list_code(const struct process *process, process_mapping_callback *callback,
		       void *context);

#endif
