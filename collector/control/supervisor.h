/*
 * Runs the sibling exporter where the host's wait() can't see it, and starts it again if it dies.
 *
 * A double fork doesn't hide a child from a host that is PID 1 or a subreaper, and exec makes any
 * child visible. So the exporter's parent is a process of its own, cloned with no exit signal, that
 * never execs. It releases the host's memory and descriptors, and keeps only this library.
 */
#ifndef COLLECTOR_CONTROL_SUPERVISOR_H
#define COLLECTOR_CONTROL_SUPERVISOR_H

#include <stdbool.h>
#include <sys/types.h>

/* Ordinary thread. Returns the supervisor's PID, or -errno. Wait for it with __WCLONE: it exits
 * with the exporter's last exit status. */
pid_t supervisor_start(char *const *argv, char *const *environment, bool keeps_stderr);

#endif
