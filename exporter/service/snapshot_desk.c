#include "exporter/service/snapshot_desk.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/base/queue.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <urcu/compiler.h>

struct request {
	struct cds_wfcq_node node;
	int fd;
	int result;
	sem_t done;
};

struct copies {
	struct ring_copy **items;
	size_t count;
	size_t capacity;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* no request comes after the close */
static struct queue requests;
static bool is_open;

int snapshot_desk_open(void)
{
	pthread_mutex_lock(&lock);
	is_open = queue_init(&requests) == 0;
	pthread_mutex_unlock(&lock);
	return requests.wake_fd;
}

static void answer(void *context, int result)
{
	struct request *request = context;

	request->result = result;
	sem_post(&request->done);
}

static void copy_ring(void *context, struct host *host, int folder_fd, const char *name)
{
	struct copies *copies = context;
	struct ring_copy *copy;
	int result = ring_copy_of_host(host, RING_FROM_HOST, &copy);

	(void)folder_fd, (void)name;
	if (result < 0) {
		log_message(LOG_WARNING, "snapshot: leaving out pid %u: %s", host->identity->pid,
			    reader_error_text(result));
		return;
	}
	copies->items = memory_reserve(copies->items, &copies->capacity, copies->count + 1,
				       sizeof(struct ring_copy *));
	copies->items[copies->count++] = copy;
}

void snapshot_desk_serve(struct ring_folder *rings, struct capture_stage *stage)
{
	for (struct cds_wfcq_node *node; (node = queue_pop(&requests, 0));) {
		struct request *request = caa_container_of(node, struct request, node);
		struct copies copies = {0};

		ring_folder_visit(rings, copy_ring, &copies);

		int result = capture_stage_snapshot(stage, copies.items, copies.count, request->fd,
						    answer, request);
		if (result < 0)
			answer(request, result);
	}
}

void snapshot_desk_close(void)
{
	pthread_mutex_lock(&lock);
	for (struct cds_wfcq_node *node; is_open && (node = queue_pop(&requests, 0));)
		answer(caa_container_of(node, struct request, node), -ESHUTDOWN);
	if (is_open)
		queue_fini(&requests);
	is_open = false;
	pthread_mutex_unlock(&lock);
}

int snapshot_desk_ask(int fd)
{
	struct request request = {.fd = fd};

	sem_init(&request.done, 0, 0);
	pthread_mutex_lock(&lock);
	if (is_open)
		queue_push(&requests, &request.node);
	else
		answer(&request, -ESHUTDOWN);
	pthread_mutex_unlock(&lock);
	while (sem_wait(&request.done) < 0)
		;
	sem_destroy(&request.done);
	return request.result;
}
