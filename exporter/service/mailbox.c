#include "exporter/service/mailbox.h"
#include "exporter/base/file.h"
#include "exporter/base/memory.h"
#include "exporter/base/queue.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* A request that takes this much longer than it should finds the exporter stuck. */
#define OVERDUE_NS (60 * NS_PER_SECOND)

struct mailbox {
	struct queue queue;
	int stop_fd;
	_Atomic int request_count;
};

struct envelope {
	struct message message;
	struct cds_wfcq_node node;
	struct mailbox *mailbox;
	_Atomic int references;
	_Atomic bool is_answered;
	int answered_fd;
};

static struct envelope *envelope_of(struct message *message)
{
	return caa_container_of(message, struct envelope, message);
}

/* In `request_count`, from ask() until its release. */
static bool is_counted(const struct message *message)
{
	return message->kind == MESSAGE_FLUSH || message->kind == MESSAGE_PULL;
}

int mailbox_new(int stop_fd, struct mailbox **out)
{
	struct mailbox *mailbox = memory_zeroed(1, sizeof *mailbox);
	int result = queue_init(&mailbox->queue);

	if (result < 0) {
		free(mailbox);
		return result;
	}
	mailbox->stop_fd = stop_fd;
	*out = mailbox;
	return 0;
}

void mailbox_free(struct mailbox *mailbox)
{
	if (!mailbox)
		return;
	for (struct message *message; (message = mailbox_take(mailbox));)
		message_release(message);
	queue_fini(&mailbox->queue);
	free(mailbox);
}

int mailbox_fd(const struct mailbox *mailbox)
{
	return mailbox->queue.wake_fd;
}

void mailbox_wake(struct mailbox *mailbox)
{
	eventfd_write(mailbox->queue.wake_fd, 1);
}

struct message *mailbox_take(struct mailbox *mailbox)
{
	struct cds_wfcq_node *node = queue_pop(&mailbox->queue, 0);

	return node ? &caa_container_of(node, struct envelope, node)->message : NULL;
}

void message_release(struct message *message)
{
	struct envelope *envelope = envelope_of(message);

	if (atomic_fetch_sub(&envelope->references, 1) > 1)
		return;
	if (is_counted(message))
		atomic_fetch_sub(&envelope->mailbox->request_count, 1);
	file_close(&envelope->answered_fd);
	file_close(&message->fd);
	profile_free(message->profile);
	free(envelope);
}

void message_answer(struct message *message)
{
	/* Release: the answer. Partner: acquire in ask(). */
	atomic_store_explicit(&envelope_of(message)->is_answered, true, memory_order_release);
	eventfd_write(envelope_of(message)->answered_fd, 1);
	message_release(message);
}

static struct message *new_message(struct mailbox *mailbox, enum message_kind kind)
{
	struct envelope *envelope =
		MEMORY_NEW(envelope, .message = {.kind = kind, .fd = -1}, .mailbox = mailbox,
			   .references = 1, .answered_fd = -1);

	return &envelope->message;
}

void mailbox_report(struct mailbox *mailbox, enum message_kind kind, uint64_t window_number,
		    const char *failure)
{
	struct message *message = new_message(mailbox, kind);

	message->window_number = window_number;
	if (failure)
		message->result = error_set(&message->failure, -EIO, "%s", failure);
	queue_push(&mailbox->queue, &envelope_of(message)->node);
}

/* The caller keeps a reference of its own, since it may give up before the answer comes. */
static int ask(struct message *message, int timeout_ms, struct error *error)
{
	struct envelope *envelope = envelope_of(message);
	struct mailbox *mailbox = envelope->mailbox;

	if (!is_counted(message) ||
	    atomic_fetch_add(&mailbox->request_count, 1) < MAILBOX_MAX_REQUESTS)
		envelope->answered_fd = eventfd(0, EFD_CLOEXEC);
	if (envelope->answered_fd < 0)
		return error_set(error, -EBUSY, "the exporter has too many requests unanswered");

	struct pollfd fds[] = {{.fd = envelope->answered_fd, .events = POLLIN},
			       {.fd = mailbox->stop_fd, .events = POLLIN}};
	envelope->references++;
	queue_push(&mailbox->queue, &envelope->node);
	while (poll(fds, 2, timeout_ms) < 0 && errno == EINTR)
		;
	if (atomic_load_explicit(&envelope->is_answered, memory_order_acquire)) {
		*error = message->failure;
		return message->result;
	}
	if (fds[1].revents)
		return error_set(error, -ESHUTDOWN, "the exporter has ended");
	return error_set(error, -ETIMEDOUT, "the exporter is stuck; see `ringprof status`");
}

static int overdue_ms(uint64_t usual_ns)
{
	return (int)((usual_ns + OVERDUE_NS) / NS_PER_MS);
}

int mailbox_flush(struct mailbox *mailbox, uint64_t timeout_ns, struct error *error)
{
	struct message *message = new_message(mailbox, MESSAGE_FLUSH);
	int result = ask(message, overdue_ms(timeout_ns), error);

	message_release(message);
	return result;
}

int mailbox_pull(struct mailbox *mailbox, const struct pull_request *pull, struct profile **out,
		 struct error *error)
{
	struct message *message = new_message(mailbox, MESSAGE_PULL);

	message->pull = *pull;

	int result = ask(message, overdue_ms(pull->duration_ns), error);
	if (result == 0) {
		*out = message->profile;
		message->profile = NULL;
	}
	message_release(message);
	return result;
}

int mailbox_snapshot(struct mailbox *mailbox, int fd)
{
	struct message *message = new_message(mailbox, MESSAGE_SNAPSHOT);
	struct error unused;

	message->fd = file_duplicate(fd);

	int result = message->fd < 0 ? -errno : ask(message, -1, &unused);
	message_release(message);
	return result;
}
