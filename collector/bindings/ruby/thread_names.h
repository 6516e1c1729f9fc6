/*
 * Gives the collector the full name of each thread. Ruby passes only 15 bytes on to the kernel, so
 * "puma threadpool 001" and "puma threadpool 002" would look the same.
 */
#ifndef COLLECTOR_BINDINGS_RUBY_THREAD_NAMES_H
#define COLLECTOR_BINDINGS_RUBY_THREAD_NAMES_H

/* With the GVL, after a start. Does nothing unless the `labels` setting asks for names. */
void thread_names_follow(void);
/* With the GVL, on a thread that has just begun. */
void thread_names_begin_thread(void);

#endif
