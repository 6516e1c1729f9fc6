#include "exporter/base/queue.h"
#include "exporter/base/file.h"
#include "exporter/base/race_notes.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

int queue_init(struct queue *queue)
{
	__cds_wfcq_init(&queue->head, &queue->tail);
	queue->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return queue->wake_fd < 0 ? -errno : 0;
}

void queue_fini(struct queue *queue)
{
	file_close(&queue->wake_fd);
}

void queue_push(struct queue *queue, struct cds_wfcq_node *node)
{
	cds_wfcq_node_init(node);
	/* Enqueuing is a full barrier. Partner: the dequeue in queue_pop(). */
	race_note_release(node);
	cds_wfcq_enqueue(&queue->head, &queue->tail, node);
	eventfd_write(queue->wake_fd, 1);
}

struct cds_wfcq_node *queue_pop(struct queue *queue, int timeout_ms)
{
	uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + (uint64_t)timeout_ms * NS_PER_MS;

	for (;;) {
		struct cds_wfcq_node *node =
			__cds_wfcq_dequeue_blocking(&queue->head, &queue->tail);
		eventfd_t pushes;

		if (node) {
			race_note_acquire(node);
			return node;
		}
		if (eventfd_read(queue->wake_fd, &pushes) == 0)
			continue;

		int wait_ms = -1;
		if (timeout_ms >= 0) {
			uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
			if (now_ns >= deadline_ns)
				return NULL;
			wait_ms = (int)((deadline_ns - now_ns + NS_PER_MS - 1) / NS_PER_MS);
		}
		poll(&(struct pollfd){.fd = queue->wake_fd, .events = POLLIN}, 1, wait_ms);
	}
}
