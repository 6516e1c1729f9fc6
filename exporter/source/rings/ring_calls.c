/* Leads the files that hosts offer to the rings that they are for. */
#include "exporter/source/rings/ring_table.h"

#include <unistd.h>

struct call_context {
	struct ring_folder *folder;
	struct window *window;
};

/* An offer may overtake the news of its ring. */
static struct host *find_host(const struct call_context *context, const uint8_t *id)
{
	struct ring_folder *folder = context->folder;
	char name[HOST_SOCKET_NAME_BYTES];

	_Static_assert(sizeof SEGMENT_SUFFIX <= sizeof HOST_SOCKET_SUFFIX, "it takes its place");
	host_socket_name(name, id);
	memcpy(name + 2 * SEGMENT_ID_BYTES, SEGMENT_SUFFIX, sizeof SEGMENT_SUFFIX);

	struct ring *ring = ring_table_find(folder, name);
	if (context->window && (!ring || ring->state == RING_UNOPENED) &&
	    faccessat(folder->fd, name, F_OK, 0) == 0) {
		ring = ring_table_add(folder, name);
		ring_open(folder, ring, context->window);
	}
	return ring ? ring->host : NULL;
}

static void on_offered_file(void *context, const uint8_t *id, uid_t uid, uint32_t number, int fd)
{
	struct host *host = find_host(context, id);

	if (host)
		host_offers_take_file(host, uid, number, fd);
	else
		host_calls_discard(fd);
}

static void on_offer_end(void *context, const uint8_t *id, bool was_asked)
{
	struct host *host = was_asked ? find_host(context, id) : NULL;

	if (host)
		host_offers_take_answer(host);
}

void ring_folder_take_calls(struct ring_folder *folder, struct window *window)
{
	struct call_context context = {folder, window};

	if (ring_folder_calls(folder))
		host_calls_take(ring_folder_calls(folder),
				&(struct offer_sink){on_offered_file, on_offer_end, &context});
}
