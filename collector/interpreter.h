/*
 * How a language binding puts an interpreter's frames into samples. Private to ringprof: a binding
 * must not be newer than the collector, which INTERPRETER_ABI checks.
 */
#ifndef COLLECTOR_INTERPRETER_H
#define COLLECTOR_INTERPRETER_H

#include "collector/ringprof.h"
#include "shm/ring/names_layout.h"
#include "shm/ring/span_layout.h"

#include <stdbool.h>
#include <ucontext.h>

#define INTERPRETER_ABI 3
/* Later versions only added services at the end, so a binding this old still works. */
#define INTERPRETER_OLDEST_ABI 1
/* How much stack add_frames may use. */
#define INTERPRETER_STACK_BYTES (16U * 1024)

struct interpreter_sample {
	enum record_type type; /* CPU, WALL or ALLOC */
	uint64_t weight;
	/* NULL outside a handler: in an allocator's hook, or when sampling a blocked thread. */
	const ucontext_t *context;
	/* False when the helper thread samples another thread, which was blocked but may wake or
	 * end at any moment. Its memory may then be read only by `copy`. The collector discards the
	 * result if the thread ran meanwhile. */
	bool is_own_thread;
	uint32_t tid;
	uintptr_t pthread;   /* 0 when unknown */
	uintptr_t stack_low; /* the thread's own stack; zeros when unknown */
	uintptr_t stack_high;
	/* The collector's signal stack for this thread; it lasts as long as the thread. */
	stack_t signal_stack;
	void *thread_word; /* what the binding last gave set_thread_word on that thread */

	/* Leaf first. Frame i owns the stack from native_sps[i] up to native_sps[i + 1]. */
	uint64_t *native_frames;
	uint64_t *native_sps;
	uint32_t native_count;
	bool wants_native; /* the native-frames setting */
	/* Fills in the native frames and `flags` anew, with this many frames at most. */
	void (*unwind)(struct interpreter_sample *sample, uint32_t depth);

	/* The binding's answer, leaf first: native frames, and those of name_frame(). */
	uint64_t *frames;
	uint32_t capacity;
	uint32_t count;
	uint8_t flags;       /* enum record_flag; initially the native stack's */
	bool is_provisional; /* sample a blocked thread again, even if it has not run */
	/* A CPU sample's time was the kernel's. `write` needs RECORD_KERNEL in its `flags`. */
	bool is_in_kernel;
	/* Initially the thread's tags. The binding may point it at a task's or a fiber's, which
	 * must not change until the collector returns. `scratch_tags` is room for a copy. */
	const struct ringprof_saved_tags *tags;
	struct ringprof_saved_tags *scratch_tags;
};

enum interpreter_answer {
	INTERPRETER_NATIVE,   /* keep the native stack; only `tags` is taken */
	INTERPRETER_ANSWERED, /* take `frames` */
	INTERPRETER_DEFERRED, /* CPU only: the binding gives this weight to `write` later */
};

struct interpreter {
	uint32_t abi;
	/* Runs in a handler, in an allocator's hook, or on the helper thread. It must not wait or
	 * allocate. The collector keeps errno. */
	enum interpreter_answer (*add_frames)(struct interpreter_sample *sample);
	/* Samples come without native frames, and add_frames asks for as many as it needs. */
	bool unwinds_on_demand;
	/* register_thread also puts our signal stack in the place of the interpreter's. */
	bool frees_signal_stacks;
};

/* Where the parts of a function's frame lie, in bytes from one of its local variables. */
struct interpreter_frame_layout {
	int32_t sp_off;
	int32_t caller_sp_off;
	int32_t return_address_off;
	int32_t caller_fp_off;
};

/* A native frame that is in the middle of a call. */
struct interpreter_caller {
	uintptr_t return_address;
	uintptr_t sp;
	uintptr_t fp;
	bool is_in_use; /* `sp` is known to lie in the used part of the thread's own stack */
};

/* All are safe in a handler, except register_thread, set_thread_word and those that say
 * otherwise. */
struct interpreter_services {
	/* Returns an id for a function, to be defined before or soon after its first use. Returns 0
	 * when there is no ring or no room; name_frame() accepts 0, and the frame shows as
	 * [unknown]. */
	uint32_t (*name_reserve)(void);
	/* At most once for an id. Longer texts than the limits in names_layout.h are cut. */
	void (*name_define)(uint32_t id, const struct name_text *text);
	/* An id may be cached and used while this returns true. It expires with the name table's
	 * epoch, and with the ring: at a fork or a stop. */
	bool (*name_is_current)(uint32_t id);

	/* Copies memory that may be unmapped, by a system call that the host's filter allows. */
	bool (*copy)(void *out, uintptr_t address, size_t size);
	/* The frame for a code address. Frames of one module share frame_module(). */
	uint64_t (*frame_at)(uintptr_t address);
	/* Writes a deferred CPU sample. Takes tid, weight, frames, count, flags and tags. */
	void (*write)(const struct interpreter_sample *sample);

	/* Starts sampling the calling thread even though it did not pass through our
	 * pthread_create, as when the collector was loaded by dlopen. */
	void (*register_thread)(void);
	void (*set_thread_word)(void *word);

	/* What the ring records, as enum segment_profile bits. 0 when there is none. */
	uint32_t (*profiles)(void);
	/* For ordinary threads. NULL when there is no ring. */
	const char *(*ring_folder)(void);

	/* The file of a frame_module(). NULL when it has none. */
	const char *(*module_path)(uint32_t module);
	/* For ordinary threads, while there is a ring. `variable` is on the calling thread's stack,
	 * in a call to `function`. False when the unwind tables don't describe that frame. */
	bool (*measure_frame)(const void *function, uintptr_t variable,
			      struct interpreter_frame_layout *layout);
	/* Replaces the sample's native frames and `flags` by those from `caller` to the root. Takes
	 * `depth` frames at most, and no more than the sample's `capacity`. */
	void (*unwind_from)(struct interpreter_sample *sample,
			    const struct interpreter_caller *caller, uint32_t depth);

	/* Whether the ring's `labels` setting has thread_name. */
	bool (*wants_thread_names)(void);
	/* For ordinary threads. Labels a running thread's samples with this thread_name instead of
	 * the kernel's name, which is not changed. An empty name goes back to the kernel's. */
	void (*name_thread)(uint32_t tid, const char *name);
	/* For ordinary threads. The tags given at the start, by options and variables together. */
	void (*copy_start_tags)(struct ringprof_saved_tags *tags);

	/* For ordinary threads. As in collector/spans/span.h. The binding puts the ref among the
	 * tags of the task or fiber. */
	struct span_ref (*span_begin)(const uint8_t *ids, const uint8_t *tags, size_t tag_bytes);
	void (*span_end)(struct span_ref ref, const uint8_t *ids, const uint8_t *tags,
			 size_t tag_bytes);
	void (*span_rename)(const uint8_t *tags, size_t tag_bytes);
};

/* Attaches the binding permanently, also for forked children. Returns NULL, and
 * ringprof_last_error() says why, when the ABI is unknown, another interpreter is attached, or
 * ringprof is turned off. */
RINGPROF_API const struct interpreter_services *
ringprof_private_attach(const struct interpreter *interpreter);

/* For ordinary threads. Sends a notice, which the exporter logs once. With no ring, the text goes
 * to standard error, if that is still the user's. */
RINGPROF_API void ringprof_private_notice(const char *text);

/* For the Rust crate, which knows when a copy of tags is shared and when a future is done with its
 * own. The first is ringprof_tags_save() for a copy that can end no span. See
 * collector/spans/thread_spans.h. */
RINGPROF_API void ringprof_private_borrow_spans(struct ringprof_saved_tags *copy);
RINGPROF_API void ringprof_private_end_spans(void);

#endif
