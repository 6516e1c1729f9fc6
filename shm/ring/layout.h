/*
 * The layout of the segment: one file a process, which the host writes and readers map read-only.
 * docs/ring-format.md describes the protocol.
 *
 *   header | lane heads | module directory | notices | module entries | lanes | lane tails | extras
 *
 * The order matters. Copying the file from front to back takes heads before data and data before
 * tails, which is the reader's own protocol, so a plain `cp` of a running ring has no torn record.
 *
 * The host writes every field but the status's `request`. Integers are little-endian.
 */
#ifndef SHM_RING_LAYOUT_H
#define SHM_RING_LAYOUT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SEGMENT_MAGIC "RINGPROF"
#define SEGMENT_VERSION 1
#define SEGMENT_SUFFIX ".ring"
#define SEGMENT_DRAFT_SUFFIX ".draft" /* while the host sets the file up */
/* A reader refuses a segment that requires a feature outside this mask. */
#define SEGMENT_KNOWN_FEATURES 0U

#define SEGMENT_ID_BYTES 16
#define SEGMENT_APP_BYTES 256
#define SEGMENT_TAG_BYTES 2048
#define SEGMENT_MAX_LANES 1024
#define SEGMENT_MAX_MODULES 4096
#define SEGMENT_MAX_DEPTH 1000

enum segment_state {
	SEGMENT_RUNNING = 1,
	SEGMENT_PAUSED,
	SEGMENT_STOPPED, /* by ringprof_stop; the process lives on */
	/* By exit or _exit. A host that ended in no final state was killed, or exec'd. */
	SEGMENT_EXITED,
};

enum segment_flag {
	SEGMENT_LABEL_PID = 1 << 0,
	SEGMENT_LABEL_THREAD_ID = 1 << 1,
	SEGMENT_LABEL_THREAD_NAME = 1 << 2,
	/* Profiling began with the program, so the CPU time before cpu_at_start_ns belongs in the
	 * profile. */
	SEGMENT_FROM_EXEC = 1 << 3,
	SEGMENT_FORKED = 1 << 4,           /* live blocks from before its start are inherited */
	SEGMENT_THREAD_SANITIZER = 1 << 5, /* the host uses TSan, which delays ticks */
	SEGMENT_LABEL_CPU_MODE = 1 << 6,
	SEGMENT_CPU_MODES = 1 << 7, /* a CPU sample without RECORD_KERNEL is of user code */
	/* Its records of time end at their timestamp, and are as long as their weight. */
	SEGMENT_INTERVALS = 1 << 8,
};

/* The flags' upper half is the number of CPUs that the process could use at its start, or 0. */
#define SEGMENT_CORES_SHIFT 16

enum segment_counter {
	COUNTER_DROPPED_RECORDS, /* no lane was free */
	COUNTER_DROPPED_CPU_NS,
	COUNTER_THREADS_UNARMED,   /* no timer or memory to sample them with */
	COUNTER_MODULES_REFUSED,   /* look-ups that met a full module table */
	COUNTER_LANES_REFUSED,     /* attempts to grow that met a full file system */
	COUNTER_HANDLER_DISPLACED, /* sampling ended: the host took over the signal */
	COUNTER_FILTER_FORBIDS, /* profiling ended: the host's seccomp filter would kill for it */
	COUNTER_DROPPED_ALLOC_OBJECTS,
	COUNTER_DROPPED_ALLOC_BYTES,
	COUNTER_DROPPED_WALL_RECORDS,
	COUNTER_DROPPED_WALL_NS,
	COUNTER_NAMES_REFUSED,   /* functions of an interpreter that met a full file system */
	COUNTER_WALL_UNREADABLE, /* polls where /proc hid a blocked thread's position */
	COUNTER_DROPPED_SPANS,
	COUNTER_END,
	SEGMENT_COUNTER_SLOTS = 16,
};

_Static_assert(COUNTER_END <= SEGMENT_COUNTER_SLOTS, "docs/ring-format.md says where more can go");

enum segment_profile {
	SEGMENT_PROFILE_CPU = 1 << 0,
	SEGMENT_PROFILE_HEAP = 1 << 1,
	SEGMENT_PROFILE_WALL = 1 << 2,
};

/* Where the sections lie. Fixed before the file gets its name. */
struct segment_geometry {
	uint64_t file_bytes;
	uint64_t heads_off;     /* struct lane_head[lane_capacity] */
	uint64_t directory_off; /* struct module_directory */
	uint64_t modules_off;   /* struct module_entry and its path, one after another */
	uint64_t modules_bytes;
	uint64_t lanes_off;  /* lane_capacity byte rings of lane_bytes each */
	uint64_t tails_off;  /* struct lane_tail[lane_capacity] */
	uint32_t lane_bytes; /* a power of two */
	uint32_t lane_capacity;
};

/* Sections that not every ring has; 0 then. Fixed before the file gets its name. */
struct segment_extras {
	uint64_t names_off;   /* struct name_table[2], of names_layout.h */
	uint64_t live_off;    /* struct live_table, of live_layout.h */
	uint64_t memory_off;  /* struct memory_section, of memory_layout.h */
	uint64_t notices_off; /* struct notice_slot[NOTICE_SLOTS] */
	uint64_t spans_off;   /* struct span_table, of span_layout.h */
};

/* Whose samples these are. Fixed before the file gets its name. */
struct segment_identity {
	uint8_t id[SEGMENT_ID_BYTES]; /* random: PIDs repeat, and differ between namespaces */
	uint64_t start_time_ns;       /* CLOCK_REALTIME */
	uint64_t cpu_at_start_ns;     /* the process's CPU clock */
	uint64_t pid_namespace;       /* its inode, or 0 when unknown */
	uint32_t pid;
	uint32_t flags;    /* enum segment_flag */
	uint32_t unwinder; /* enum unwinder_kind */
	uint32_t max_depth;
	uint32_t tag_bytes;
	uint32_t profiles;            /* enum segment_profile; 0 stands for CPU alone */
	uint32_t heap_interval_bytes; /* the mean distance between heap samples */
	/* segment_lineage() of the ring whose live blocks it inherits, or 0. */
	uint32_t heap_lineage;
	char app[SEGMENT_APP_BYTES];     /* NUL-terminated */
	uint8_t tags[SEGMENT_TAG_BYTES]; /* those given at the start, as in tag_bytes.h */
};

/* Identifies the rings that record the same heap, across stops and starts. Never 0. */
static inline uint32_t segment_lineage(const struct segment_identity *identity)
{
	const uint8_t *id = identity->id;

	return identity->heap_lineage
		       ? identity->heap_lineage
		       : 1U | id[0] | id[1] << 8 | id[2] << 16 | (uint32_t)id[3] << 24;
}

/* What changes while the host runs. */
struct segment_status {
	_Atomic uint32_t lanes_ready; /* lanes whose space is reserved; only grows */
	_Atomic uint32_t state;       /* enum segment_state */
	_Atomic uint64_t period_ns;   /* one second over the sampling rate */
	/* While running, the process's CPU clock minus cpu_base_ns is the CPU time that the profile
	 * must add up to. The base moves only while paused. cpu_seen_ns is that difference as the
	 * host last saw it, for readers that can't read the clock. */
	_Atomic uint64_t cpu_base_ns;
	_Atomic uint64_t cpu_seen_ns;
	_Atomic uint32_t threads;
	_Atomic uint32_t exit_status; /* valid in SEGMENT_EXITED, when known */
	_Atomic uint32_t notices;     /* notice slots allocated */
	/* Requests to a host without the helper thread: see ring_request.h. The exporter writes
	 * `request`, if the host has set `takes_requests`. */
	_Atomic uint32_t takes_requests;
	_Atomic uint32_t request;
	_Atomic uint32_t served_request;
	/* When the open waits were last seen to go on, on CLOCK_REALTIME; or 0. */
	_Atomic uint64_t waits_confirmed_ns;
	_Atomic uint64_t counters[SEGMENT_COUNTER_SLOTS];
};

struct segment_header {
	char magic[8];
	uint32_t version;
	uint32_t header_bytes;
	uint32_t required_features;
	uint32_t optional_features;
	struct segment_extras extras;
	struct segment_geometry geometry;
	struct segment_status status;
	struct segment_identity identity;
};

/* Positions count the bytes ever written to the lane, and never wrap. */
struct lane_head {
	_Atomic uint64_t position; /* the end of the last published record */
	_Atomic uint32_t claimed;
	uint32_t type; /* of all its records, fixed before the lane is ready; 0 stands for CPU */
	/* Running totals, stored just after `position`. Only the claim's holder writes them. */
	_Atomic uint64_t records;
	_Atomic uint64_t weight;
	uint64_t padding[4];
};

struct lane_tail {
	_Atomic uint64_t position; /* the oldest record that no writer has begun to overwrite */
};

enum record_type {
	RECORD_CPU = 1, /* weighs nanoseconds. Readers skip types that they don't know. */
	RECORD_WALL,    /* weighs nanoseconds */
	RECORD_ALLOC,   /* weighs the bytes, and counts the objects, that it stands for */
	RECORD_INUSE,   /* the same, for what is still live. Never in a lane. */
	RECORD_TYPE_END,
	/* These are no samples: see span_layout.h. They differ only in their lanes. */
	RECORD_SHORT_SPAN = 64,
	RECORD_LONG_SPAN,
};

static inline bool record_is_span(uint32_t type)
{
	return type == RECORD_SHORT_SPAN || type == RECORD_LONG_SPAN;
}

enum record_flag {
	RECORD_TRUNCATED = 1 << 0,  /* cut at the depth limit */
	RECORD_INCOMPLETE = 1 << 1, /* the unwinder could not reach the root */
	RECORD_GUESSED = 1 << 2,    /* a frame without unwind rules was crossed by frame pointer */
	/* CPU time that no timer sample covers. The frames lead to the thread's start routine. */
	RECORD_UNSAMPLED = 1 << 3,
	/* The profiler's own work. With RECORD_UNSAMPLED, it has no frames, and its tid is 0. */
	RECORD_OWN = 1 << 4,
	/* With RECORD_UNSAMPLED: the time of processes without a ring. No frames, and tid 0. */
	RECORD_NOT_PROFILED = 1 << 5,
	RECORD_KERNEL = 1 << 6,    /* CPU time in a system call or a page fault */
	RECORD_INHERITED = 1 << 7, /* live since before a fork. Readers set it. */
	/* The same bit in a wall record: the wait is *open*. It goes on after the record's time,
	 * until the thread has a later record. */
	RECORD_STILL_WAITING = 1 << 7,
};

/* Whether it shows as [unsampled]. */
static inline bool record_is_unsampled(uint8_t flags)
{
	return (flags & (RECORD_UNSAMPLED | RECORD_OWN | RECORD_NOT_PROFILED)) == RECORD_UNSAMPLED;
}

/* Followed by frame_count frames, leaf first, then tag_bytes of tags, then padding to 8 bytes.
 * A record may wrap around the end of its lane. */
struct record_header {
	uint16_t size_bytes;
	uint8_t type;
	uint8_t flags;
	uint32_t tid;
	uint64_t time_ns; /* CLOCK_REALTIME */
	uint64_t weight;
	uint64_t records_before; /* the lane's running totals, which tell a reader what it missed */
	uint64_t weight_before;
	uint16_t frame_count;
	uint16_t tag_bytes;
	uint32_t extra_count; /* it counts as 1 + this many records, also in the running totals */
};

#define RECORD_MAX_BYTES 16384

/*
 * A frame is an address with its module's number in the top 16 bits, so a sample says by itself
 * which of two libraries that were loaded at one address it means. Module 0 is code outside any
 * module, such as JIT output; numbers from SEGMENT_MAX_MODULES up are kept for other kinds of
 * frame. The address lies inside the instruction: the collector subtracts 1 from return addresses.
 */
#define FRAME_ADDRESS_BITS 48

static inline uint64_t frame_make(uint32_t module, uint64_t address)
{
	return (uint64_t)module << FRAME_ADDRESS_BITS |
	       (address & ((UINT64_C(1) << FRAME_ADDRESS_BITS) - 1));
}

static inline uint32_t frame_module(uint64_t frame)
{
	return (uint32_t)(frame >> FRAME_ADDRESS_BITS);
}

static inline uint64_t frame_address(uint64_t frame)
{
	return frame & ((UINT64_C(1) << FRAME_ADDRESS_BITS) - 1);
}

struct module_directory {
	_Atomic uint32_t count; /* numbers allocated, including the unused 0 */
	uint32_t reserved;
	/* 1 + the entry's offset in its section, or 0 until the entry is complete. It never changes
	 * afterwards. */
	_Atomic uint32_t entries[SEGMENT_MAX_MODULES];
};

#define NOTICE_SLOTS 8
#define NOTICE_TEXT_BYTES 380

struct notice_slot {
	_Atomic uint32_t size_bytes; /* 0 until the text is whole */
	char text[NOTICE_TEXT_BYTES];
};

enum module_flag {
	MODULE_EXECUTABLE = 1 << 0,
	MODULE_VDSO = 1 << 1,
};

#define MODULE_BUILD_ID_BYTES 32
#define MODULE_PATH_BYTES 4096

/* Followed by path_bytes of path, without a NUL. The range is where the module was first seen:
 * frames from a later load at another address are rebased into it. */
struct module_entry {
	uint64_t start;
	uint64_t end;
	uint64_t bias; /* address - bias is the address in the ELF file */
	/* What tells one file from another when there is no build id; 0 when unknown. */
	uint64_t file_bytes;
	uint64_t file_mtime_ns;
	uint16_t path_bytes;
	uint8_t flags;          /* enum module_flag */
	uint8_t build_id_bytes; /* a longer id is cut to MODULE_BUILD_ID_BYTES */
	uint32_t reserved;
	uint8_t build_id[MODULE_BUILD_ID_BYTES];
};

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the format is little-endian");
_Static_assert(ATOMIC_LONG_LOCK_FREE == 2 && sizeof(long) == 8, "handlers need lock-free atomics");
_Static_assert(offsetof(struct segment_header, geometry) == 64, "format");
_Static_assert(offsetof(struct segment_header, status) == 128, "format");
_Static_assert(offsetof(struct segment_header, identity) == 320, "format");
_Static_assert(sizeof(struct segment_header) == 2696, "format");
_Static_assert(sizeof(struct lane_head) == 64, "one cache line a lane");
_Static_assert(sizeof(struct record_header) == 48, "format");
_Static_assert(sizeof(struct module_entry) == 80, "format");

#endif
