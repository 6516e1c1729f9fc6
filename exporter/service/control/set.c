/* The "set" command: pauses or resumes hosts, or changes their sampling rate. */
#include "exporter/base/text.h"
#include "exporter/output/formats/json_text.h"
#include "exporter/service/control/handlers.h"
#include "exporter/service/mailbox.h"
#include "shm/base/clock.h"
#include "shm/ring/ring_request.h"
#include "shm/session/host_socket.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <strings.h>

#define HOST_TIMEOUT_NS (5 * NS_PER_SECOND)
/* Once hosts that don't answer have used up this much time, the rest get the short timeout. */
#define TOTAL_TIMEOUT_NS (20 * NS_PER_SECOND)
#define SHORT_TIMEOUT_NS (100 * NS_PER_MS)

bool control_host_is_chosen(const json_t *request, const struct segment_identity *identity)
{
	json_auto_t *host = control_describe_host(identity);
	const char *id = json_text_at(request, "id");
	const json_t *app = json_object_get(request, "app");
	const json_t *pid = json_object_get(request, "pid");

	return (!app || json_equal(app, json_object_get(host, "app"))) &&
	       (!pid || json_equal(pid, json_object_get(host, "pid"))) &&
	       strncasecmp(id, json_text_at(host, "id"), strlen(id)) == 0;
}

static int choose_hosts(const struct control_context *context, const json_t *request,
			json_t *chosen, struct error *error)
{
	const struct status_view *view = status_view_get(context->status);
	size_t host_count = view->host_count;

	for (size_t i = 0; i < host_count; i++)
		if (control_host_is_chosen(request, &view->hosts[i].identity))
			json_array_append_new(chosen,
					      control_describe_host(&view->hosts[i].identity));
	status_view_put();

	size_t count = json_array_size(chosen);
	if (host_count == 0)
		return error_set(error, -ESRCH, "the exporter has no hosts");
	if (count == 0)
		return error_set(error, -ESRCH, "no host matches; `ringprof status` lists them");
	if (count == 1 || json_is_true(json_object_get(request, "all")))
		return 0;
	/* PIDs repeat across containers. */
	if (json_object_get(request, "pid") || json_object_get(request, "id"))
		return error_set(error, -EINVAL,
				 "%zu hosts match; choose one by its --id, or add --all", count);
	if (json_object_get(request, "app"))
		return 0;
	return error_set(error, -EINVAL,
			 "there are %zu hosts; choose with --app, --pid or --id, or give --all",
			 count);
}

static int send_by_socket(const struct control_context *context, const uint8_t *id,
			  struct ring_request request, uint64_t timeout_ns)
{
	int result = 0;

	if (request.rate_hz)
		result = host_socket_call(context->folder, id, HOST_SET_RATE, request.rate_hz,
					  timeout_ns, context->stop_fd);
	if (result == 0 && request.state)
		result =
			host_socket_call(context->folder, id,
					 request.state == SEGMENT_PAUSED ? HOST_PAUSE : HOST_RESUME,
					 0, timeout_ns, context->stop_fd);
	return result;
}

static int send_to_host(const struct control_context *context, const json_t *host,
			const char *state, int32_t rate_hz, uint64_t timeout_ns)
{
	struct ring_request request = {.rate_hz = (uint16_t)rate_hz,
				       .state = !*state                        ? 0
						: strcmp(state, "paused") == 0 ? SEGMENT_PAUSED
									       : SEGMENT_RUNNING};
	uint8_t id[SEGMENT_ID_BYTES];

	text_read_hex(json_text_at(host, "id"), id, sizeof id);
	if (poll(&(struct pollfd){.fd = context->stop_fd, .events = POLLIN}, 1, 0) > 0)
		return -ECANCELED;

	/* A host's helper thread may exit at any moment once a sidecar serves that host. Then
	 * leave the request in the ring's folder instead. */
	int result = send_by_socket(context, id, request, timeout_ns);
	if (result == -ENOTCONN || result == -ECONNRESET || result == -EPIPE) {
		int left = ring_request_leave(context->folder, id, request);

		return left == -ENOTCONN ? result : left;
	}
	return result;
}

int control_set(const struct control_context *context, const json_t *request, json_t *reply,
		struct error *error)
{
	const char *state = json_text_at(request, "state");
	const json_t *rate = json_object_get(request, "rate_hz");
	json_int_t rate_hz = json_integer_value(rate);
	uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + TOTAL_TIMEOUT_NS;

	if (rate && (rate_hz < 1 || rate_hz > HOST_MAX_RATE_HZ))
		return error_set(error, -ERANGE, "%s", host_socket_error_text(-ERANGE));
	if (*state ? strcmp(state, "paused") != 0 && strcmp(state, "running") != 0 : !rate)
		return error_set(error, -EINVAL,
				 "set needs a \"rate_hz\", or a \"state\" of paused or running");

	json_auto_t *hosts = json_array();
	int result = choose_hosts(context, request, hosts, error);
	for (size_t i = 0; result == 0 && i < json_array_size(hosts); i++) {
		json_t *host = json_array_get(hosts, i);
		int sent = send_to_host(context, host, state, (int32_t)rate_hz,
					clock_ns(CLOCK_MONOTONIC) < deadline_ns ? HOST_TIMEOUT_NS
										: SHORT_TIMEOUT_NS);

		if (sent < 0)
			json_object_set_new(host, "failure",
					    json_from_text(host_socket_error_text(sent)));
	}
	if (result == 0)
		json_object_set(reply, "hosts", hosts);
	return result;
}
