/* Tests whether the system calls that the collector needs work here. Each probe runs in a child
 * process, because a seccomp filter may kill it. */
#ifndef TOOLS_LIB_PROBE_H
#define TOOLS_LIB_PROBE_H

#include "shm/base/error.h"

typedef int probe_function(const char *argument, struct error *cause);

/* A thread's CPU timer delivers a signal. */
probe_function probe_cpu_timer;
/* A perf event delivers a signal. The argument is its rate. */
probe_function probe_perf_event;
/* process_vm_readv reads our own memory. */
probe_function probe_memory_read;
/* A ring can be made, locked and mapped in the folder that is the argument. */
probe_function probe_ring;
/* The file that is the argument can be read. */
probe_function probe_file;

int probe_in_child(probe_function *probe, const char *argument, struct error *cause);

#endif
