/*
 * Interposes a few functions when the collector is loaded by dlopen, as the bindings load it. Such
 * a library interposes nothing by itself, but the helper thread must still follow the host's
 * changes of rights and namespaces. So we rewrite the slots of those functions in the global offset
 * tables of the program, of its start-up libraries, and of Python.
 */
#ifndef COLLECTOR_INTERPOSE_LATE_H
#define COLLECTOR_INTERPOSE_LATE_H

/* Ordinary thread, after a start. Does nothing if we are interposed already, or there is no helper
 * thread. */
void late_interpose(void);

#endif
