/*
 * ringprof: a continuous profiler. For C and C++.
 *
 * Functions that return int return 0 or -errno, and ringprof_last_error() then says why in words.
 * Any thread may call them; a signal handler may not. With RINGPROF_ENABLED=0 in the environment
 * they all succeed and do nothing.
 */
#ifndef RINGPROF_H
#define RINGPROF_H

#include <pthread.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RINGPROF_API __attribute__((visibility("default")))

/* Starting and stopping */

/* A field left at zero takes its value from the environment, or else its default. Later releases
 * only add fields at the end. Strings are copied. */
struct ringprof_options {
	size_t size;        /* sizeof(struct ringprof_options) */
	const char *app;    /* the service's name; by default, the program's */
	const char *server; /* Pyroscope's base URL */
	const char *output; /* a file that covers the whole run: .html, .pb.gz and so on */
	const char *tags;   /* for the whole process: "region=eu, tier=web" */
	uint32_t rate_hz;
	uint32_t interval_ms;
	/* Any other setting, as "name=value" strings that end with NULL: "auth-token-file=/run/t".
	 */
	const char *const *settings;
};

/* Starts sampling every thread, and starts the exporter that ships the samples. With NULL options,
 * all settings come from the environment. A failure has no other effect. -EALREADY if already
 * started. Under `ringprof run` it returns 0 and leaves that command's settings in force. */
RINGPROF_API int ringprof_start(const struct ringprof_options *options);
/* Stops, and ships the last window within the stop-timeout setting. It has stopped even when it
 * reports -EIO (not delivered) or -ETIMEDOUT. Under `ringprof run` it only flushes. */
RINGPROF_API int ringprof_stop(void);
/* Ships what has been sampled so far and brings the output files up to date, within the same
 * timeout. */
RINGPROF_API int ringprof_flush(void);
/* CPU time between these two is left out of the profile. They do not nest. */
RINGPROF_API int ringprof_pause(void);
RINGPROF_API int ringprof_resume(void);

/* Errors and status */

/* Why the calling thread's last failed call failed. Valid until its next failure. Never NULL. */
RINGPROF_API const char *ringprof_last_error(void);
RINGPROF_API const char *ringprof_version(void);
/* "eh-frame", "frame-pointer" or "libunwind"; NULL when not started. */
RINGPROF_API const char *ringprof_unwinder(void);

/* Since the start, in this process. */
struct ringprof_counters {
	size_t size;              /* set it to sizeof(struct ringprof_counters) before the call */
	uint64_t records;         /* written to the ring */
	uint64_t cpu_ns;          /* their weight */
	uint64_t dropped_records; /* that found no free lane; they show as [lost] */
	uint64_t dropped_cpu_ns;
	uint64_t threads;         /* that are known at present */
	uint64_t threads_unarmed; /* ever left without a timer; their time shows as [unsampled] */
};

/* -ESRCH when not started. */
RINGPROF_API int ringprof_counters(struct ringprof_counters *counters);

/* Custom allocators */

/*
 * These report blocks that don't come from malloc to the heap profile. They need no
 * libringprof-heap.so, keep errno, and cost a call and a comparison while heap profiling is off. A
 * block may have the same address as one of malloc's. The stack's leaf is their caller.
 *
 * Report a block after it is allocated, and before it is freed. NULL is ignored, and so is the free
 * of a block that was never reported.
 */
RINGPROF_API void ringprof_heap_alloc(const void *block, size_t size);
RINGPROF_API void ringprof_heap_free(const void *block);

/* Call these around a function that resizes `block`, and may move it or fail. `ticket` is what
 * ringprof_heap_realloc_begin returned. A NULL `result` means failure: the block is still live. */
RINGPROF_API uint64_t ringprof_heap_realloc_begin(const void *block);
RINGPROF_API void ringprof_heap_realloc_end(uint64_t ticket, const void *result, size_t size);

/* Between these, the calling thread's allocations stay out of the profile; frees still count. An
 * allocator that may be built on malloc mutes its call to malloc and reports the block afterwards,
 * so that nothing counts twice. They nest. */
RINGPROF_API void ringprof_heap_mute(void);
RINGPROF_API void ringprof_heap_unmute(void);

/* jemalloc */

typedef int ringprof_mallctl(const char *name, void *old_value, size_t *old_bytes, void *new_value,
			     size_t new_bytes);

/* Registers the mallctl of a jemalloc that can't be found by that name, because it is linked
 * statically or has a prefix. Memory telemetry then reports that allocator. Call it before the
 * start for heap-backend=jemalloc. The function must never be unloaded. */
RINGPROF_API int ringprof_jemalloc_register(ringprof_mallctl *mallctl);

/* Tags */

/* A sample carries the tags in force when it was taken. A thread's tag hides the process's of the
 * same key, and a new thread starts with none. Tags may be set before the start.
 *
 * A longer key gives -EINVAL. A longer value is cut, and ends in "...". A tag that would take a set
 * past RINGPROF_TAGS_MAX_BYTES, at 4 bytes plus its key and value, gives -ENOSPC. A call that fails
 * changes nothing. */
#define RINGPROF_TAG_MAX_KEY_BYTES 128
#define RINGPROF_TAG_MAX_VALUE_BYTES 512
#define RINGPROF_TAGS_MAX_BYTES 2048

/* The calling thread's tags. After a thread's first call these take no lock and make no system
 * call, except two to name a span in a thread that blocks SIGBUS. */
RINGPROF_API int ringprof_tag_set(const char *key, const char *value);
RINGPROF_API int ringprof_tag_unset(const char *key);

RINGPROF_API int ringprof_process_tag_set(const char *key, const char *value);
RINGPROF_API int ringprof_process_tag_unset(const char *key);

/* Tags for any thread, set from any thread. They hide the process's tags, and are hidden by the
 * thread's own. They are neither saved nor restored. Removing a tag takes its value too, and brings
 * back a value that was added before it. These calls take a lock. Adding to a thread that has ended
 * gives -ESRCH. */
RINGPROF_API int ringprof_thread_tag_add(pthread_t thread, const char *key, const char *value);
RINGPROF_API int ringprof_thread_tag_remove(pthread_t thread, const char *key, const char *value);

/* Begins a span on the calling thread: it is timed, and samples are linked to its trace. The ids
 * are in OpenTelemetry's byte order, and `trace_id` may be NULL. A NULL `span_id` ends the thread's
 * spans.
 *
 * The span that was in force ends too, unless it is of the same trace and is set again later: then
 * the new one was nested in it. A span is recorded if it took 10 ms or held a sample, which makes a
 * few system calls. Its route is its tag "route". */
RINGPROF_API int ringprof_span_set(const uint8_t span_id[8], const uint8_t trace_id[16]);

/* These time a request that has no ids from a tracer, in the same way. They nest, and add no label
 * to samples. */
RINGPROF_API int ringprof_request_begin(void);
RINGPROF_API int ringprof_request_end(void);

struct ringprof_tag_scope {
	uint64_t opaque[82];
};

/* Push sets a tag, and saves the key's previous value in `scope`. Pop restores that value, and is
 * harmless after a push that failed. */
RINGPROF_API int ringprof_tag_push(struct ringprof_tag_scope *scope, const char *key,
				   const char *value);
RINGPROF_API int ringprof_tag_pop(struct ringprof_tag_scope *scope);

/* A thread's tags and spans, for coroutines to carry from thread to thread. Plain data: copy it
 * freely. All zeros is the empty set. */
struct ringprof_saved_tags {
	uint64_t opaque[257];
};

RINGPROF_API int ringprof_tags_save(struct ringprof_saved_tags *saved);
/* Replaces the calling thread's tags and spans in one step. NULL clears them. A span that began
 * since the last save ends; any other stays open, until a thread that has restored it ends it. */
RINGPROF_API int ringprof_tags_restore(const struct ringprof_saved_tags *saved);

#define RINGPROF_JOIN_(a, b) a##b
#define RINGPROF_SCOPED_TAG_(key, value, n)                                                        \
	struct ringprof_tag_scope RINGPROF_JOIN_(ringprof_scope_, n)                               \
		__attribute__((cleanup(ringprof_tag_pop)));                                        \
	(void)ringprof_tag_push(&RINGPROF_JOIN_(ringprof_scope_, n), (key), (value))
/* Sets a tag until the end of the enclosing block, also when a C++ exception ends it. */
#define RINGPROF_SCOPED_TAG(key, value) RINGPROF_SCOPED_TAG_(key, value, __COUNTER__)

#ifdef __cplusplus
}
#endif

#endif
