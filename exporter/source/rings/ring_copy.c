#include "exporter/source/rings/ring_copy.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/capture/event_chunk.h"

#include <stdlib.h>
#include <string.h>

static void on_event(void *context, struct source *source, const struct tap_event *event,
		     const struct reader_record *record)
{
	struct ring_copy *copy = context;

	event_batch_add(&copy->batch, source, event, record);
}

static void on_memory(void *context, const struct segment_identity *identity,
		      const struct memory_reading *reading)
{
	memory_chunk_pack(identity, reading, &((struct ring_copy *)context)->batch.readings);
}

static struct ring_copy *new_copy(void)
{
	struct ring_copy *copy = memory_zeroed(1, sizeof *copy);

	copy->tap = (struct host_tap){.event = on_event, .context = copy, .memory = on_memory};
	copy->commons.is_copy = true;
	copy->commons.tap = &copy->tap;
	return copy;
}

/* `result` is that of opening its host. */
static int finish_opening(struct ring_copy *copy, int result, enum ring_origin origin,
			  struct ring_copy **out)
{
	if (result < 0) {
		ring_copy_free(copy);
		return result;
	}
	if (origin == RING_FROM_FILE) {
		copy->host->process.pid = 0;
		copy->host->tap_clock.stopped = true;
	}
	*out = copy;
	return 0;
}

int ring_copy_open(int folder_fd, const char *name, enum ring_origin origin, struct ring_copy **out)
{
	struct ring_copy *copy = new_copy();
	int result = host_open(folder_fd, name, &copy->commons, &copy->progress, &copy->host);

	return finish_opening(copy, result, origin, out);
}

void ring_copy_free(struct ring_copy *copy)
{
	if (!copy)
		return;
	event_batch_fini(&copy->batch);
	host_close(copy->host);
	module_catalog_fini(&copy->commons.catalog);
	free(copy->progress.cursors);
	free(copy);
}

/* The copy may open no more than the exporter's own reader. */
static void confine(struct ring_copy *copy, const struct host *host)
{
	struct reader_module wanted;

	copy->host->offers.is_confined = true;
	copy->host->process = host->process;
	for (uint32_t number = 1; number < host->status.modules; number++) {
		if (source_module(&copy->host->source, number) ||
		    reader_module(copy->host->reader, number, &wanted) < 0)
			continue;

		struct module *module = module_new(MODULE_KIND_FILE, &wanted.entry, wanted.path);
		module->is_confined = true;
		source_set_module(&copy->host->source, number, module, wanted.entry.bias);
	}
}

static void learn(struct ring_copy *copy, const struct host *host)
{
	for (uint32_t number = 0; number < host->source.module_capacity; number++)
		source_copy_module(&copy->host->source, &host->source, number);
	if (host->offers.is_confined)
		confine(copy, host);
	copy->host->memory.reading = host->memory.reading;
	/* A free writes no record, so the ring can't tell how long its host lived. */
	copy->host->tap_clock.alive_ns = host->tap_clock.alive_ns;
	copy->host->tap_clock.found_ended_ns = host->tap_clock.found_ended_ns;
	ledger_raise_target(&copy->progress.totals.ledger, host->progress->totals.ledger.target_ns);
}

int ring_copy_of_host(const struct host *host, enum ring_origin origin, struct ring_copy **out)
{
	struct ring_copy *copy = new_copy();
	int result = host_open_again(host, &copy->commons, &copy->progress, &copy->host);

	result = finish_opening(copy, result, origin, out);
	if (result == 0)
		learn(copy, host);
	return result;
}

static int compare_copies(const void *left, const void *right)
{
	const struct segment_identity *a = (*(struct ring_copy *const *)left)->host->identity;
	const struct segment_identity *b = (*(struct ring_copy *const *)right)->host->identity;

	if (a->start_time_ns != b->start_time_ns)
		return a->start_time_ns < b->start_time_ns ? -1 : 1;
	return memcmp(a->id, b->id, sizeof a->id);
}

int ring_copy_write(struct ring_copy *copy, struct exec_chains *chains,
		    struct capture_writer *writer)
{
	struct host *host = copy->host;
	struct window *unused = window_new();
	int result = host_poll(host, unused);

	if (result == 0) {
		enum segment_state state = host->status.state;

		host_book_start(host, unused, exec_chains_take(chains, host->identity));
		host_settle(host, unused, host->ended || host->tap_clock.stopped);
		host_book_last_inuse(host, unused,
				     copy->has_successor &&
					     host_ending(host, true) == ENDING_EXECUTED);
		if (state != SEGMENT_EXITED)
			exec_chains_remember(chains, host->identity, host_covered_ns(host));
		/* Nothing tells the copy of a live ring from that of a killed host. */
		if (copy->was_killed || state == SEGMENT_EXITED || state == SEGMENT_STOPPED)
			host_tap_end(host, -1, NULL, host_ending(host, false));
	}
	window_free(unused);
	capture_writer_add(writer, &copy->batch);
	return result;
}

void ring_copies_write(struct ring_copy **copies, size_t count, struct capture_writer *writer)
{
	struct exec_chains chains = {0};

	if (count)
		qsort(copies, count, sizeof(struct ring_copy *), compare_copies);
	for (size_t i = 0; i < count; i++) {
		int result = ring_copy_write(copies[i], &chains, writer);

		if (result < 0)
			log_message(LOG_WARNING, "leaving out part of the ring of pid %u: %s",
				    copies[i]->host->identity->pid, reader_error_text(result));
	}
	exec_chains_fini(&chains);
}
