#include "exporter/source/rings/ring_copy.h"
#include "exporter/base/file.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/source/rings/ring_source.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

struct ring_copy {
	struct ring_source *source;
	bool was_killed;
	struct ring_shared shared;
	struct ring_progress progress;
};

/* Takes `fd`, which may be -errno. `original` may be NULL. */
static int open_copy(int fd, const struct ring_source *original, enum ring_origin origin,
		     struct ring_copy **out)
{
	struct ring_context context = {.is_copy = true, .is_from_file = origin == RING_FROM_FILE};

	if (original)
		context.default_tags = ring_source_ring(original)->host.default_tags;

	struct ring_copy *copy = MEMORY_NEW(ring_copy, .shared.context = context);

	int result = ring_source_open(fd, &copy->shared, &copy->progress, &copy->source);
	if (result < 0) {
		ring_copy_free(copy);
		return result;
	}
	if (original)
		ring_source_share(copy->source, original);
	*out = copy;
	return 0;
}

int ring_copy_open(int folder_fd, const char *name, enum ring_origin origin, struct ring_copy **out)
{
	return open_copy(file_open_regular(folder_fd, name, O_NOFOLLOW, &(struct stat){0}), NULL,
			 origin, out);
}

static int copy_source(const struct ring_source *original, enum ring_origin origin,
		       struct ring_copy **out)
{
	int fd = file_duplicate(ring_source_ring(original)->fd);

	return open_copy(fd < 0 ? -errno : fd, original, origin, out);
}

int ring_copy_of_ended(const struct event *end, struct ring_copy **out)
{
	int result = copy_source(end->ended.ring, RING_FROM_FILE, out);

	if (result == 0)
		(*out)->was_killed = end->ended.how == ENDING_KILLED;
	return result;
}

bool ring_copy_was_killed(const struct ring_copy *copy)
{
	return copy->was_killed;
}

const struct segment_identity *ring_copy_identity(const struct ring_copy *copy)
{
	return ring_source_ring(copy->source)->identity;
}

void ring_copy_free(struct ring_copy *copy)
{
	if (!copy)
		return;
	ring_source_close(copy->source);
	ring_shared_fini(&copy->shared);
	ring_progress_fini(&copy->progress);
	free(copy);
}

static void emit_end(struct ring_copy *copy, bool has_successor, struct exec_chains *chains)
{
	struct ring_source *source = copy->source;
	const struct ring *ring = ring_source_ring(source);
	enum segment_state state = ring->status.state;

	ring_source_account_for_start(source, exec_chains_take(chains, ring->identity));
	ring_source_advance_waits(source, UINT64_MAX);
	ring_source_reconcile(source, ring_is_past(ring));
	ring_source_read_final_heap(source,
				    has_successor && ring_ending(ring, true) == ENDING_EXECUTED);
	if (state != SEGMENT_EXITED)
		exec_chains_remember(chains, ring->identity, ring_source_covered_ns(source));
	/* The ring of a running host looks the same as that of a killed one. */
	if (copy->was_killed || state == SEGMENT_EXITED || state == SEGMENT_STOPPED)
		ring_source_emit_end(source, ring_ending(ring, false));
}

int ring_copy_write(struct ring_copy *copy, bool has_successor, struct exec_chains *chains,
		    struct capture_writer *writer)
{
	sinks_add(&copy->shared.context.sinks, &writer->sink);

	int result = ring_source_poll(copy->source);
	if (result == 0)
		emit_end(copy, has_successor, chains);
	capture_writer_flush(writer);
	return result;
}

static void add_source(void *context, struct ring_source *source)
{
	struct ring_copies *copies = context;
	struct ring_copy *copy;
	int result = copy_source(source, RING_FROM_HOST, &copy);

	if (result < 0)
		log_message(LOG_WARNING, "snapshot: leaving out pid %u: %s",
			    ring_source_ring(source)->identity->pid, reader_error_text(result));
	else
		*array_append(copies) = copy;
}

void ring_copies_add_folder(struct ring_copies *copies, const struct ring_folder *folder)
{
	ring_folder_visit(folder, add_source, copies);
}

static int compare_copies(const void *left, const void *right)
{
	const struct segment_identity *a = ring_copy_identity(*(struct ring_copy *const *)left);
	const struct segment_identity *b = ring_copy_identity(*(struct ring_copy *const *)right);

	if (a->start_time_ns != b->start_time_ns)
		return a->start_time_ns < b->start_time_ns ? -1 : 1;
	return memcmp(a->id, b->id, sizeof a->id);
}

void ring_copies_write(struct ring_copies *copies, struct capture_writer *writer)
{
	struct exec_chains chains = {0};

	if (copies->count)
		qsort(copies->items, copies->count, sizeof(struct ring_copy *), compare_copies);
	for (size_t i = 0; i < copies->count; i++) {
		int result = ring_copy_write(copies->items[i], false, &chains, writer);

		if (result < 0)
			log_message(LOG_WARNING, "leaving out part of the ring of pid %u: %s",
				    ring_copy_identity(copies->items[i])->pid,
				    reader_error_text(result));
	}
	exec_chains_fini(&chains);
}

void ring_copies_fini(struct ring_copies *copies)
{
	for (size_t i = 0; i < copies->count; i++)
		ring_copy_free(copies->items[i]);
	free(copies->items);
}
