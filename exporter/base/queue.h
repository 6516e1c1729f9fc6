/* Hands work from any threads to one: liburcu's wait-free queue, and a descriptor to sleep on. */
#ifndef EXPORTER_BASE_QUEUE_H
#define EXPORTER_BASE_QUEUE_H

#include <urcu/wfcqueue.h>

struct queue {
	struct __cds_wfcq_head head;
	struct cds_wfcq_tail tail;
	int wake_fd; /* readable after a push, until queue_pop has found the queue empty */
};

int queue_init(struct queue *queue);
void queue_fini(struct queue *queue);
/* Never waits. */
void queue_push(struct queue *queue, struct cds_wfcq_node *node);
/* For the one consumer. NULL when still empty after `timeout_ms`; -1 waits for ever. */
struct cds_wfcq_node *queue_pop(struct queue *queue, int timeout_ms);

#endif
