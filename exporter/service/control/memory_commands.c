#include "exporter/service/control/memory_commands.h"
#include "exporter/base/memory.h"
#include "exporter/base/text.h"
#include "exporter/output/formats/json_text.h"
#include "exporter/service/control/handlers.h"
#include "exporter/service/control/memory_report.h"
#include "exporter/service/control/metrics.h"
#include "exporter/service/mailbox.h"
#include "shm/base/clock.h"
#include "shm/session/host_socket.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>

/* For a host that does not answer in time, as after SIGSTOP, we report its last figures. */
#define HOST_TIMEOUT_NS (2 * NS_PER_SECOND)
#define TOTAL_TIMEOUT_NS (4 * NS_PER_SECOND)

struct host_list {
	struct host_state *items;
	size_t count;
};

static uint64_t rss_of(const struct host_state *host)
{
	return host->memory.groups[MEMORY_PROCESS].values[PROCESS_RSS];
}

static int compare_hosts(const void *left, const void *right)
{
	const struct host_state *a = left, *b = right;

	if (rss_of(a) != rss_of(b))
		return rss_of(a) > rss_of(b) ? -1 : 1;
	return memcmp(a->identity.id, b->identity.id, SEGMENT_ID_BYTES);
}

/* Largest first. The items are for free(). */
static struct host_list list_hosts(const struct control_context *context, const json_t *request)
{
	const struct status_view *view = status_view_get(context->status);
	struct host_list list = {memory_zeroed(view->host_count + 1, sizeof *list.items), 0};

	for (size_t i = 0; i < view->host_count; i++) {
		if (control_host_is_chosen(request, &view->hosts[i].identity))
			list.items[list.count++] = view->hosts[i];
	}
	status_view_put();
	qsort(list.items, list.count, sizeof *list.items, compare_hosts);
	return list;
}

static void refresh_figures(const struct control_context *context, const json_t *request,
			    bool only_for_dumps)
{
	struct host_list list = list_hosts(context, request);
	uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + TOTAL_TIMEOUT_NS;
	struct pollfd stop = {.fd = context->stop_fd, .events = POLLIN};

	for (size_t i = 0;
	     i < list.count && clock_ns(CLOCK_MONOTONIC) < end_ns && poll(&stop, 1, 0) == 0; i++)
		if (!only_for_dumps || list.items[i].has_dumps)
			host_socket_call(context->folder, list.items[i].identity.id,
					 HOST_GATHER_MEMORY, 0, HOST_TIMEOUT_NS, context->stop_fd);
	free(list.items);
}

void memory_ask_for_dumps(const struct control_context *context)
{
	refresh_figures(context, NULL, true);
}

int control_memory(const struct control_context *context, const json_t *request, json_t *reply,
		   struct error *error)
{
	json_t *hosts = json_array();

	(void)error;
	refresh_figures(context, request, false);
	status_feed_want_memory(context->status);

	struct host_list list = list_hosts(context, request);
	for (size_t i = 0; i < list.count && i < MEMORY_REPLY_MAX_HOSTS; i++)
		json_array_append_new(
			hosts, memory_report(&list.items[i].identity, &list.items[i].memory));
	json_object_set_new(reply, "hosts", hosts);
	if (list.count > MEMORY_REPLY_MAX_HOSTS)
		json_set_count(reply, "hosts_left_out", list.count - MEMORY_REPLY_MAX_HOSTS);
	free(list.items);
	return 0;
}

/* Prints the name and the host's labels, without the closing brace. The id is needed because hosts
 * in different containers can have the same PID. */
static void begin_series(FILE *stream, const char *name, const struct segment_identity *identity)
{
	AUTO_FREE char *app = text_printable(identity->app);

	fprintf(stream, "ringprof_%s{", name);
	metrics_print_label(stream, "app", app);
	fprintf(stream, ",pid=\"%u\",id=\"%s\"", identity->pid,
		text_hex(identity->id, SEGMENT_ID_BYTES).text);
}

static void print_figure(FILE *stream, const struct host_list *list,
			 const struct figure_section *section, const struct named_figure *named)
{
	bool has_heading = false;
	char name[96];

	snprintf(name, sizeof name, "%s%s", section->metric_prefix, named->name);
	for (const struct host_state *host = list->items; host < list->items + list->count;
	     host++) {
		const struct memory_figures *figures = &host->memory.groups[section->group];

		if (!figures_have(figures, named->figure))
			continue;
		if (!has_heading)
			metrics_print_heading(stream, name, named->help);
		has_heading = true;
		begin_series(stream, name, &host->identity);
		fprintf(stream, "} %" PRIu64 "\n", figures->values[named->figure]);
	}
}

static void print_allocators(FILE *stream, const struct host_list *list, bool is_info)
{
	const char *name = is_info ? "allocator_info" : "allocator_configured";
	bool has_heading = false;

	for (const struct host_state *host = list->items; host < list->items + list->count;
	     host++) {
		uint32_t kind = host->memory.groups[MEMORY_ALLOCATOR].kind;

		if (!allocator_kind_name(kind))
			continue;
		if (!has_heading)
			metrics_print_heading(stream, name,
					      is_info ? "Which allocator serves the process."
						      : "1 for an allocator that can be asked.");
		has_heading = true;
		begin_series(stream, name, &host->identity);
		if (is_info)
			fprintf(stream, ",allocator=\"%s\"", allocator_kind_name(kind));
		fprintf(stream, "} %d\n", is_info || kind != ALLOCATOR_KIND_OTHER);
	}
}

void memory_print_metrics(FILE *stream, const struct control_context *context)
{
	status_feed_want_memory(context->status);

	struct host_list list = list_hosts(context, NULL);
	size_t left_out =
		list.count > MEMORY_METRICS_MAX_HOSTS ? list.count - MEMORY_METRICS_MAX_HOSTS : 0;

	list.count -= left_out;
	metrics_print_heading(stream, "memory_hosts_left_out", "Hosts without memory series.");
	fprintf(stream, "ringprof_memory_hosts_left_out %zu\n", left_out);
	print_allocators(stream, &list, true);
	print_allocators(stream, &list, false);
	for (const struct figure_section *section = figure_sections; section->name; section++)
		for (const struct named_figure *named = section->figures;
		     section->metric_prefix && named->name; named++)
			print_figure(stream, &list, section, named);
	free(list.items);
}
