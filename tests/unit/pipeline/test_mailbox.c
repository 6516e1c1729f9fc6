/* The test's own thread stands in for the drain thread. */
#include "exporter/base/file.h"
#include "exporter/service/mailbox.h"
#include "shm/base/clock.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

struct caller {
	struct mailbox *mailbox;
	pthread_t thread;
	struct message *message;
	enum message_kind kind;
	int result;
};

TestSuite(mailbox, .timeout = 120);

static void *call(void *context)
{
	struct caller *caller = context;
	AUTO_CLOSE int fd = eventfd(0, 0);
	struct error error;

	caller->result = caller->kind == MESSAGE_FLUSH
				 ? mailbox_flush(caller->mailbox, NS_PER_SECOND, &error)
				 : mailbox_snapshot(caller->mailbox, fd);
	return NULL;
}

/* Takes the caller's request, and leaves it unanswered. */
static void start(struct caller *caller, struct mailbox *mailbox, enum message_kind kind)
{
	struct pollfd wake = {.fd = mailbox_fd(mailbox), .events = POLLIN};

	*caller = (struct caller){.mailbox = mailbox, .kind = kind};
	cr_assert_eq(pthread_create(&caller->thread, NULL, call, caller), 0);
	while (!(caller->message = mailbox_take(mailbox)))
		cr_assert_eq(poll(&wake, 1, 20000), 1, "the request was refused");
	cr_assert_eq(caller->message->kind, kind);
}

static void answer(struct caller *caller, int result)
{
	caller->message->result = result;
	message_answer(caller->message);
	pthread_join(caller->thread, NULL);
	cr_assert_eq(caller->result, result);
}

Test(mailbox, flushes_and_pulls_share_a_limit_that_snapshots_neither_meet_nor_use_up)
{
	AUTO_CLOSE int stop_fd = eventfd(0, 0);
	struct caller flushes[MAILBOX_MAX_REQUESTS], early, late;
	struct pull_request pull = {.types = TYPE_BIT(PROFILE_CPU)};
	struct mailbox *mailbox;
	struct profile *profile;
	struct error error;

	cr_assert_eq(mailbox_new(stop_fd, &mailbox), 0);
	start(&early, mailbox, MESSAGE_SNAPSHOT);
	for (int i = 0; i < MAILBOX_MAX_REQUESTS; i++)
		start(&flushes[i], mailbox, MESSAGE_FLUSH);
	cr_assert_eq(mailbox_flush(mailbox, 0, &error), -EBUSY);
	start(&late, mailbox, MESSAGE_SNAPSHOT);
	answer(&early, 0);
	answer(&late, -ENOSPC);
	cr_assert_eq(mailbox_pull(mailbox, &pull, &profile, &error), -EBUSY);

	/* One answer makes room for one request, so the refused ones have left nothing behind. */
	answer(&flushes[0], 0);
	start(&flushes[0], mailbox, MESSAGE_FLUSH);
	for (int i = 0; i < MAILBOX_MAX_REQUESTS; i++)
		answer(&flushes[i], -i);
	mailbox_free(mailbox);
}
