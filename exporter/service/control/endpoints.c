#include "exporter/service/control/endpoints.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/output/formats/pprof.h"
#include "exporter/service/control/handlers.h"
#include "exporter/service/control/memory_commands.h"
#include "exporter/service/control/metrics.h"
#include "exporter/service/control/profile_query.h"
#include "exporter/service/control/server.h"
#include "exporter/service/mailbox.h"

#include <errno.h>
#include <netdb.h>
#include <nng/nng.h>
#include <nng/supplemental/http/http.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define MAX_PROFILES 4
#define TEXT_TYPE "text/plain; charset=utf-8"

/* A profile request in progress. It would block one of nng's few threads, so it has its own. */
struct profile_slot {
	const struct control_context *context;
	_Atomic bool busy;
	bool has_thread;
	pthread_t thread;
	nng_aio *aio;
	struct profile_query query;
};

/* The data of one of nng's handlers. */
struct route {
	struct endpoints *endpoints;
	enum profile_type type; /* only for a profile's route */
};

struct endpoints {
	const struct control_context *context;
	nng_http_server *server;
	bool started;
	pthread_mutex_t lock; /* for taking a slot */
	struct profile_slot slots[MAX_PROFILES];
	struct route routes[PROFILE_TYPE_COUNT];
};

static nng_http_res *new_response(uint16_t status, const char *type, const void *body, size_t size)
{
	nng_http_res *response;

	if (nng_http_res_alloc(&response) != 0 || nng_http_res_set_status(response, status) != 0 ||
	    nng_http_res_set_header(response, "Content-Type", type) != 0 ||
	    nng_http_res_set_header(response, "X-Content-Type-Options", "nosniff") != 0 ||
	    nng_http_res_copy_data(response, body, size) != 0)
		memory_exhausted();
	return response;
}

static nng_http_res *new_text_response(uint16_t status, const char *text)
{
	char line[sizeof(struct error) + 1];

	snprintf(line, sizeof line, "%s\n", text);
	return new_response(status, TEXT_TYPE, line, strlen(line));
}

static void respond(nng_aio *aio, nng_http_res *response)
{
	nng_aio_set_output(aio, 0, response);
	nng_aio_finish(aio, 0);
}

static void refuse_profile(nng_aio *aio, uint16_t status, const char *why)
{
	nng_http_res *response = new_text_response(status, why);

	/* With this, `go tool pprof` shows the text. */
	nng_http_res_set_header(response, "X-Go-Pprof", "1");
	respond(aio, response);
}

static const struct route *route_of(nng_aio *aio)
{
	return nng_http_handler_get_data(nng_aio_get_input(aio, 1));
}

static void serve_metrics(nng_aio *aio)
{
	const struct control_context *context = route_of(aio)->endpoints->context;
	AUTO_FREE char *text = NULL;
	size_t size = 0;
	FILE *stream = open_memstream(&text, &size);

	if (!stream)
		memory_exhausted();
	metrics_print(stream, context);
	memory_print_metrics(stream, context);
	if (fclose(stream) != 0)
		memory_exhausted();
	respond(aio, new_response(NNG_HTTP_STATUS_OK, "text/plain; version=0.0.4; charset=utf-8",
				  text, size));
}

static void serve_health(nng_aio *aio)
{
	const char *trouble = status_feed_stuck(route_of(aio)->endpoints->context->status);
	char text[128];

	snprintf(text, sizeof text, "%s%s", trouble ? "unhealthy: " : "ok", trouble ? trouble : "");
	respond(aio,
		new_text_response(
			trouble ? NNG_HTTP_STATUS_SERVICE_UNAVAILABLE : NNG_HTTP_STATUS_OK, text));
}

static void *take_profile(void *argument)
{
	struct profile_slot *slot = argument;
	nng_aio *aio = slot->aio;
	struct error error;
	AUTO(buffer) body = {0};
	struct profile *profile;
	const struct measure *measure = slot->query.measure;
	struct pull_request pull = {.types = profile_types_of_same_kind(measure->type),
				    .duration_ns = slot->query.duration_ns};

	snprintf(pull.app, sizeof pull.app, "%s", slot->query.app);

	int result = mailbox_pull(slot->context->mailbox, &pull, &profile, &error);
	if (result == 0) {
		if (measure->type != PROFILE_CPU)
			result = control_check_recorded(profile, measure, &error);
		if (profile_query_is_instant(measure->type))
			pprof_encode_for_deltas(profile, measure, &body);
		else
			pprof_encode(profile, measure, &body);
		profile_free(profile);
		buffer_gzip(&body);
	}
	/* Free the slot before responding: a scraper may send its next request at once. */
	slot->busy = false;
	if (result == 0)
		respond(aio, new_response(NNG_HTTP_STATUS_OK, "application/octet-stream",
					  body.bytes, body.size));
	else
		refuse_profile(aio,
			       result == -ENOENT ? NNG_HTTP_STATUS_NOT_FOUND
						 : NNG_HTTP_STATUS_SERVICE_UNAVAILABLE,
			       error.text);
	return NULL;
}

static bool start_profile(struct endpoints *endpoints, nng_aio *aio,
			  const struct profile_query *query)
{
	struct profile_slot *slot = endpoints->slots;

	while (slot->busy)
		if (++slot == endpoints->slots + MAX_PROFILES)
			return false;
	if (slot->has_thread)
		pthread_join(slot->thread, NULL);
	slot->context = endpoints->context;
	slot->aio = aio;
	slot->query = *query;
	slot->busy = true;
	slot->has_thread = pthread_create(&slot->thread, NULL, take_profile, slot) == 0;
	if (!slot->has_thread)
		slot->busy = false;
	return slot->has_thread;
}

static void serve_profile(nng_aio *aio)
{
	struct endpoints *endpoints = route_of(aio)->endpoints;
	enum profile_type type = route_of(aio)->type;
	struct profile_query query;
	struct error error;

	if (profile_query_read(nng_http_req_get_uri(nng_aio_get_input(aio, 0)), type, &query,
			       &error) < 0) {
		refuse_profile(aio, NNG_HTTP_STATUS_BAD_REQUEST, error.text);
		return;
	}
	pthread_mutex_lock(&endpoints->lock);
	bool started = start_profile(endpoints, aio, &query);
	pthread_mutex_unlock(&endpoints->lock);
	if (!started) {
		error_set(&error, -EBUSY, "at most %d profiles can be taken at once", MAX_PROFILES);
		refuse_profile(aio, NNG_HTTP_STATUS_TOO_MANY_REQUESTS, error.text);
	}
}

static void serve_index(nng_aio *aio)
{
	char text[128 * PROFILE_TYPE_COUNT] = "/metrics\n/healthz\n";

	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++)
		snprintf(text + strlen(text), sizeof text - strlen(text), "%s?%sapp=NAME\n",
			 profile_type_table[type].route,
			 profile_query_is_instant(type) ? "" : "seconds=N&");
	respond(aio, new_response(NNG_HTTP_STATUS_OK, TEXT_TYPE, text, strlen(text)));
}

/* Returns 0, or one of nng's errors. */
static int add_route(struct route *route, const char *path, void (*serve)(nng_aio *))
{
	nng_http_handler *handler;
	int result = nng_http_handler_alloc(&handler, path, serve);

	if (result != 0)
		return result;
	nng_http_handler_set_data(handler, route, NULL);
	result = nng_http_server_add_handler(route->endpoints->server, handler);
	if (result != 0)
		nng_http_handler_free(handler);
	return result;
}

/* Returns 0, or one of nng's errors. */
static int start_server(struct endpoints *endpoints, const char *host, const char *port,
			uint16_t *bound_port)
{
	char text[128];
	nng_sockaddr bound;
	nng_url *url;

	control_prepare_nng();
	snprintf(text, sizeof text, "http://%s:%s", host, port);
	int result = nng_url_parse(&url, text);
	if (result != 0)
		return result;
	result = nng_http_server_hold(&endpoints->server, url);
	nng_url_free(url);
	for (enum profile_type type = 0; result == 0 && type < PROFILE_TYPE_COUNT; type++) {
		endpoints->routes[type] = (struct route){endpoints, type};
		result = add_route(&endpoints->routes[type], profile_type_table[type].route,
				   serve_profile);
	}
	/* These handlers ignore the type, so any of the routes will do as their data. */
	if (result != 0 ||
	    (result = add_route(endpoints->routes, "/metrics", serve_metrics)) != 0 ||
	    (result = add_route(endpoints->routes, "/healthz", serve_health)) != 0 ||
	    (result = add_route(endpoints->routes, "/", serve_index)) != 0 ||
	    (result = nng_http_server_start(endpoints->server)) != 0)
		return result;
	endpoints->started = true;
	result = nng_http_server_get_addr(endpoints->server, &bound);
	if (result == 0)
		*bound_port = ntohs(bound.s_family == NNG_AF_INET6 ? bound.s_in6.sa_port
								   : bound.s_in.sa_port);
	return result;
}

/* Resolves the host part of `listen` to a numeric address in URL form. It prefers IPv4, which is
 * what most clients try. Returns 0, or an error of getaddrinfo. */
static int resolve(const char *listen, char host[INET6_ADDRSTRLEN + 2])
{
	bool bracketed = listen[0] == '[';
	char name[NI_MAXHOST];
	char number[INET6_ADDRSTRLEN];
	struct addrinfo *found;

	snprintf(name, sizeof name, "%.*s", (int)(strrchr(listen, ':') - listen) - 2 * bracketed,
		 listen + bracketed);
	int result =
		getaddrinfo(name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
	if (result != 0)
		return result;

	const struct addrinfo *chosen = found;
	while (chosen->ai_family != AF_INET && chosen->ai_next)
		chosen = chosen->ai_next;
	result = getnameinfo(chosen->ai_addr, chosen->ai_addrlen, number, sizeof number, NULL, 0,
			     NI_NUMERICHOST);
	if (result == 0)
		snprintf(host, INET6_ADDRSTRLEN + 2, chosen->ai_family == AF_INET ? "%s" : "[%s]",
			 number);
	freeaddrinfo(found);
	return result;
}

int endpoints_new(struct control_context *context, struct endpoints **out)
{
	const char *listen = context->settings->listen;
	char host[INET6_ADDRSTRLEN + 2];
	uint16_t port = 0;
	int result = resolve(listen, host);

	if (result != 0) {
		log_message(LOG_ERROR, "can't listen on %s: %s", listen, gai_strerror(result));
		return -EADDRNOTAVAIL;
	}

	struct endpoints *endpoints = memory_zeroed(1, sizeof *endpoints);
	endpoints->context = context;
	pthread_mutex_init(&endpoints->lock, NULL);
	*out = endpoints;
	result = start_server(endpoints, host, strrchr(listen, ':') + 1, &port);
	if (result != 0) {
		log_message(LOG_ERROR, "can't listen on %s: %s", listen, nng_strerror(result));
		return -EIO;
	}
	snprintf(context->listen, sizeof context->listen, "%s:%u", host, port);
	log_message(LOG_INFO, "listening on http://%s", context->listen);
	return 0;
}

void endpoints_free(struct endpoints *endpoints)
{
	if (!endpoints)
		return;
	/* This waits for every response, so that no handler runs after it. */
	if (endpoints->started)
		nng_http_server_stop(endpoints->server);
	if (endpoints->server)
		nng_http_server_release(endpoints->server);
	for (size_t i = 0; i < MAX_PROFILES; i++)
		if (endpoints->slots[i].has_thread)
			pthread_join(endpoints->slots[i].thread, NULL);
	pthread_mutex_destroy(&endpoints->lock);
	free(endpoints);
}
