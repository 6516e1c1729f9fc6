#include "exporter/source/rings/ring_copy.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"

#include <stdlib.h>
#include <string.h>

static struct ring_copy *new_copy(const struct setting_pairs *default_tags)
{
	struct ring_copy *copy = memory_zeroed(1, sizeof *copy);

	copy->shared.context = (struct ring_context){.default_tags = default_tags, .is_copy = true};
	return copy;
}

/* `result` is that of opening its source. */
static int finish_opening(struct ring_copy *copy, int result, enum ring_origin origin,
			  struct ring_copy **out)
{
	if (result < 0) {
		ring_copy_free(copy);
		return result;
	}
	if (origin == RING_FROM_FILE) {
		copy->source->ring.process.pid = 0;
		copy->source->ring.is_from_file = true;
	}
	*out = copy;
	return 0;
}

int ring_copy_open(int folder_fd, const char *name, enum ring_origin origin, struct ring_copy **out)
{
	struct ring_copy *copy = new_copy(NULL);
	int result =
		ring_source_open(folder_fd, name, &copy->shared, &copy->progress, &copy->source);

	return finish_opening(copy, result, origin, out);
}

int ring_copy_of(const struct ring_source *original, enum ring_origin origin,
		 struct ring_copy **out)
{
	struct ring_copy *copy = new_copy(original->ring.host.default_tags);
	int result =
		ring_source_open_again(original, &copy->shared, &copy->progress, &copy->source);

	result = finish_opening(copy, result, origin, out);
	if (result == 0)
		ring_source_share(copy->source, original);
	return result;
}

void ring_copy_free(struct ring_copy *copy)
{
	if (!copy)
		return;
	ring_source_close(copy->source);
	module_catalog_fini(&copy->shared.files.opened);
	sinks_fini(&copy->shared.context.sinks);
	free(copy->progress.cursors);
	free(copy);
}

static void emit_end(struct ring_copy *copy, struct exec_chains *chains)
{
	struct ring_source *source = copy->source;
	const struct ring *ring = &source->ring;
	enum segment_state state = ring->status.state;

	ring_source_account_for_start(source, exec_chains_take(chains, ring->identity));
	ring_source_reconcile(source, ring_is_past(ring));
	ring_source_read_final_heap(source, copy->has_successor &&
						    ring_ending(ring, true) == ENDING_EXECUTED);
	if (state != SEGMENT_EXITED)
		exec_chains_remember(chains, ring->identity, ring_source_covered_ns(source));
	/* The ring of a running host looks the same as that of a killed one. */
	if (copy->was_killed || state == SEGMENT_EXITED || state == SEGMENT_STOPPED)
		ring_source_emit_end(source, ring_ending(ring, false));
}

int ring_copy_write(struct ring_copy *copy, struct exec_chains *chains,
		    struct capture_writer *writer)
{
	sinks_add(&copy->shared.context.sinks, &writer->sink);

	int result = ring_source_poll(copy->source);
	if (result == 0)
		emit_end(copy, chains);
	capture_writer_flush(writer);
	return result;
}

void ring_copies_add(struct ring_copies *copies, struct ring_copy *copy)
{
	copies->items = memory_reserve(copies->items, &copies->capacity, copies->count + 1,
				       sizeof(struct ring_copy *));
	copies->items[copies->count++] = copy;
}

static int compare_copies(const void *left, const void *right)
{
	const struct segment_identity *a =
		(*(struct ring_copy *const *)left)->source->ring.identity;
	const struct segment_identity *b =
		(*(struct ring_copy *const *)right)->source->ring.identity;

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
		int result = ring_copy_write(copies->items[i], &chains, writer);

		if (result < 0)
			log_message(LOG_WARNING, "leaving out part of the ring of pid %u: %s",
				    copies->items[i]->source->ring.identity->pid,
				    reader_error_text(result));
	}
	exec_chains_fini(&chains);
}

void ring_copies_fini(struct ring_copies *copies)
{
	for (size_t i = 0; i < copies->count; i++)
		ring_copy_free(copies->items[i]);
	free(copies->items);
	*copies = (struct ring_copies){0};
}
