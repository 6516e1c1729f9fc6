/*
 * A library that is loaded by dlopen, as the bindings load this one, interposes nothing. The helper
 * thread must step aside all the same. So the few calls that it cares about are sent to our
 * functions by rewriting their slots in the global offset tables of the program, of its start-up
 * libraries, and of Python.
 */
#ifndef COLLECTOR_INTERPOSE_LATE_H
#define COLLECTOR_INTERPOSE_LATE_H

/* Ordinary thread, after a start. Does nothing unless there is such a need. */
void late_interpose(void);

#endif
