#include "exporter/ship/http.h"
#include "exporter/base/file.h"
#include "exporter/base/memory.h"
#include "exporter/base/text.h"
#include "exporter/output/formats/otlp_conventions.h"
#include "exporter/output/formats/push.h"
#include "exporter/ship/certificates.h"
#include "exporter/ship/libcurl.h"
#include "exporter/ship/otlp_response.h"
#include "exporter/ship/secrets.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>
#include <unistd.h>

#define MAX_RESPONSE_BYTES (64 << 10)
/* Pyroscope puts the reason after a list of labels, so a long message keeps both its ends. */
#define DETAIL_END_BYTES 130
#define MAX_RETRY_AFTER_SECONDS 300

static const char dialect_warning[] =
	"it does not answer as Pyroscope does, but gets Pyroscope's dialect of OTLP, in which CPU "
	"time is samples/count. Set otlp-dialect to opentelemetry, or to pyroscope if the profiles "
	"end up there";

struct http_client {
	const struct settings *settings;
	struct libcurl curl;
	int bundle_fd; /* of certificates, or -1 */
	CURLM *multi;
	CURL *easy;
	struct curl_slist *headers;
	struct secrets secrets;
	char curl_error[CURL_ERROR_SIZE];
	size_t response_bytes;
	char response[MAX_RESPONSE_BYTES + 1];
};

static size_t store_response(char *bytes, size_t size, size_t count, void *context)
{
	struct http_client *client = context;
	size_t kept = MIN(size * count, MAX_RESPONSE_BYTES - client->response_bytes);

	memcpy(client->response + client->response_bytes, bytes, kept);
	client->response_bytes += kept;
	return kept; /* a short count ends the transfer */
}

static bool has_header(const struct http_client *client, const char *name)
{
	size_t length = strlen(name);

	for (const struct curl_slist *line = client->headers; line; line = line->next)
		if (strncasecmp(line->data, name, length) == 0 && line->data[length] == ':')
			return true;
	return false;
}

static void add_header_line(struct http_client *client, const char *line)
{
	client->headers = client->curl.slist_append(client->headers, line);
	if (!client->headers)
		memory_exhausted();
}

/* The first header of a name wins. */
static void add_header(struct http_client *client, const char *name, const char *prefix,
		       const char *value)
{
	if (!value || has_header(client, name))
		return;
	/* "Name;" is how libcurl is told to send an empty header. */
	AUTO_FREE char *line = memory_format("%s%s%s%s", name, *value ? ": " : ";", prefix, value);
	add_header_line(client, line);
}

static void add_headers(struct http_client *client, const struct settings *settings,
			const char *content_type)
{
	add_header_line(client, "Expect:"); /* or libcurl spends a round trip on large bodies */
	add_header(client, "Content-Type", "", content_type);
	add_header(client, "Content-Encoding", "", "gzip");
	add_header(client, "Authorization", "Bearer ", settings->auth_token);
	add_header(client, "X-Scope-OrgID", "", settings->tenant);
	for (size_t i = 0; i < settings->headers.count; i++)
		add_header(client, settings->headers.items[i].key, "",
			   settings->headers.items[i].value);
}

static const char *nonempty_variable(const char *name)
{
	const char *value = getenv(name);

	return value && *value ? value : NULL;
}

/* libcurl reads all the usual proxy variables except HTTP_PROXY, because under CGI a client's Proxy
 * header arrives by that name. Like the SDKs, we use it unless we run under CGI. NO_PROXY still
 * applies. */
static const char *uppercase_proxy(const struct settings *settings)
{
	if (settings->proxy || strncmp(settings->server, "http:", strlen("http:")) != 0 ||
	    nonempty_variable("http_proxy") || getenv("REQUEST_METHOD"))
		return NULL;
	return nonempty_variable("HTTP_PROXY");
}

static bool is_https(const char *url)
{
	return url && strncasecmp(url, "https:", strlen("https:")) == 0;
}

/* Without TLS there is no need to read certificates, or to warn about them. */
static bool may_use_tls(const struct settings *settings)
{
	return is_https(settings->server) || is_https(settings->proxy) ||
	       is_https(getenv("http_proxy")) || is_https(getenv("HTTP_PROXY")) ||
	       is_https(getenv("all_proxy")) || is_https(getenv("ALL_PROXY"));
}

/* Redirects stay off, as is libcurl's default: one would take our headers to another host. */
static bool configure(struct http_client *client, const struct settings *settings, const char *url)
{
	const struct libcurl *curl = &client->curl;
	CURL *easy = client->easy;
	long timeout_ms = (long)((settings->push_timeout_ns + NS_PER_MS - 1) / NS_PER_MS);
	const char *proxy = settings->proxy ? settings->proxy : uppercase_proxy(settings);
	bool failed = curl->easy_setopt(easy, CURLOPT_URL, url) ||
		      curl->easy_setopt(easy, CURLOPT_HTTPHEADER, client->headers) ||
		      curl->easy_setopt(easy, CURLOPT_USERAGENT, "ringprof/" RINGPROF_VERSION) ||
		      curl->easy_setopt(easy, CURLOPT_USERNAME, settings->auth_user) ||
		      curl->easy_setopt(easy, CURLOPT_PASSWORD, settings->auth_password) ||
		      curl->easy_setopt(easy, CURLOPT_PROXY, proxy) ||
		      curl->easy_setopt(easy, CURLOPT_TIMEOUT_MS, timeout_ms) ||
		      curl->easy_setopt(easy, CURLOPT_NOSIGNAL, 1L) ||
		      curl->easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L) ||
		      curl->easy_setopt(easy, CURLOPT_ERRORBUFFER, client->curl_error) ||
		      curl->easy_setopt(easy, CURLOPT_WRITEFUNCTION, store_response) ||
		      curl->easy_setopt(easy, CURLOPT_WRITEDATA, client);

	if (may_use_tls(settings))
		failed = failed ||
			 !certificates_configure(curl, easy, settings->ca_file, &client->bundle_fd);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
	/* Otherwise libcurl waits for a stuck DNS look-up when an attempt is cancelled. */
	curl->easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
#endif
	return !failed;
}

int http_client_new(const struct settings *settings, const char *path, const char *content_type,
		    struct http_client **out)
{
	struct libcurl curl;
	int loaded = settings->server ? libcurl_load(&curl) : -EDESTADDRREQ;

	if (loaded < 0)
		return loaded;

	AUTO_FREE char *url = memory_format("%s/%s", settings->server, path + (*path == '/'));
	struct http_client *client = memory_zeroed(1, sizeof *client);
	client->settings = settings;
	client->curl = curl;
	client->bundle_fd = -1;
	secrets_init(&client->secrets, settings, &curl);
	add_headers(client, settings, content_type);
	client->multi = client->curl.multi_init();
	client->easy = client->curl.easy_init();
	if (!client->multi || !client->easy || !configure(client, settings, url)) {
		http_client_free(client);
		return -ENOTSUP;
	}
	*out = client;
	return 0;
}

void http_client_free(struct http_client *client)
{
	if (!client)
		return;
	http_client_cancel(client);
	client->curl.easy_cleanup(client->easy);
	client->curl.multi_cleanup(client->multi);
	client->curl.slist_free_all(client->headers);
	secrets_fini(&client->secrets);
	file_close(&client->bundle_fd);
	free(client);
}

void http_client_start(struct http_client *client, const void *body, size_t size)
{
	client->response_bytes = 0;
	client->curl_error[0] = '\0';
	client->curl.easy_setopt(client->easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)size);
	client->curl.easy_setopt(client->easy, CURLOPT_POSTFIELDS, body);
	if (client->curl.multi_add_handle(client->multi, client->easy) != CURLM_OK)
		memory_exhausted();
}

void http_client_cancel(struct http_client *client)
{
	client->curl.multi_remove_handle(client->multi, client->easy);
}

/* `detail` comes from the server or from libcurl. Secrets are masked before it is shortened, so
 * that no part of one is left. */
static void set_cause(const struct http_client *client, const char *summary, const char *detail,
		      struct http_result *result)
{
	AUTO_FREE char *hidden = memory_copy_string(detail);

	secrets_hide(&client->secrets, hidden);
	for (size_t end = strlen(hidden); end > 0 && strchr(" \t\r\n", hidden[end - 1]); end--)
		hidden[end - 1] = '\0';

	AUTO_FREE char *text = text_printable(hidden);
	size_t length = strlen(text);
	if (length <= 2 * DETAIL_END_BYTES)
		snprintf(result->cause, sizeof result->cause, "%s%s%s", summary, length ? ": " : "",
			 text);
	else
		snprintf(result->cause, sizeof result->cause, "%s: %.*s ... %s", summary,
			 (int)text_prefix_bytes(text, DETAIL_END_BYTES), text,
			 text + text_prefix_bytes(text, length - DETAIL_END_BYTES));
}

static const char *advice_for(const struct settings *settings, long status)
{
	if (status >= 200 && status < 300)
		return " with a web page (check the server's URL)";
	if (status >= 300 && status < 400)
		return " (redirects are not followed: give the final URL)";
	if (status == 401 || status == 403)
		return " (check the credentials and the tenant)";
	if (status == 404 && settings->protocol == PROTOCOL_OTLP)
		return " (check the server's URL and its path; a Collector needs a profiles "
		       "pipeline)";
	if (status == 404 || status == 405)
		return " (check the server's URL and its path)";
	return status == 407 ? " (check the proxy's credentials)" : "";
}

/* HTTP_PROXY may have been set for other programs, by someone who does not expect us to use it. */
static const char *proxy_hint(const struct http_client *client)
{
	return uppercase_proxy(client->settings) ? " (HTTP_PROXY is set; see NO_PROXY)" : "";
}

static void explain_refusal(struct http_client *client, bool is_web_page,
			    const struct otlp_response *otlp, struct http_result *result)
{
	json_auto_t *json = json_loadb(client->response, client->response_bytes, 0, NULL);
	const char *detail = json_string_value(json_object_get(json, "message"));
	char *redirect = NULL;
	char summary[160];

	client->response[client->response_bytes] = '\0';
	client->curl.easy_getinfo(client->easy, CURLINFO_REDIRECT_URL, &redirect);
	if (redirect) {
		/* A query may carry a session's token. */
		snprintf(client->response, sizeof client->response, "%.*s",
			 (int)strcspn(redirect, "?#"), redirect);
		detail = client->response;
	} else if (otlp->is_standard) {
		detail = otlp->message ? otlp->message : "";
	} else if (!detail) {
		detail = is_web_page ? "" : client->response;
	}
	snprintf(summary, sizeof summary, "the server answered %ld%s%s", result->status,
		 otlp->is_rejected ? ", but rejected the profile"
				   : advice_for(client->settings, result->status),
		 proxy_hint(client));
	set_cause(client, summary, detail, result);
}

static void explain_no_response(const struct http_client *client, CURLcode code,
				struct http_result *result)
{
	const char *problem = code == CURLE_PEER_FAILED_VERIFICATION
				      ? "the server is not trusted (a private CA needs ca-file)"
				      : "no answer from the server";
	char summary[160];

	/* A gRPC port answers in HTTP/2 at once, which libcurl takes for HTTP/0.9. */
	if (code == CURLE_UNSUPPORTED_PROTOCOL && client->settings->protocol == PROTOCOL_OTLP)
		problem = "the server does not speak HTTP/1.1 (OTLP over HTTP is usually on port "
			  "4318)";
	snprintf(summary, sizeof summary, "%s%s", problem, proxy_hint(client));
	set_cause(client, summary,
		  client->curl_error[0] ? client->curl_error : client->curl.easy_strerror(code),
		  result);
}

static void interpret_response(struct http_client *client, bool is_web_page,
			       struct http_result *result)
{
	const struct settings *settings = client->settings;
	struct otlp_response otlp = {0};

	if (settings->protocol == PROTOCOL_OTLP && !is_web_page)
		otlp = otlp_response_read(result->status < 300, client->response,
					  client->response_bytes);
	result->is_standard_otlp = otlp.is_standard || otlp_is_standard(settings);
	/* A partial success does not say which profiles it rejects, so all count as lost. */
	result->accepted = result->status < 300 && !is_web_page && !otlp.is_rejected;
	if (!result->accepted)
		explain_refusal(client, is_web_page, &otlp, result);
	else if (otlp.message)
		set_cause(client, "the server took the profile, with a warning", otlp.message,
			  result);
	else if (otlp.is_standard && settings->otlp_dialect == OTLP_DIALECT_AUTO)
		set_cause(client, dialect_warning, "", result);
	free(otlp.message);
}

static void read_result(struct http_client *client, CURLcode code, struct http_result *result)
{
	char *type = NULL;
	curl_off_t pause_seconds = 0;
	long request_bytes = 0;

	*result = (struct http_result){0};
	/* If a status arrived, it decides the result, even if the rest of the response was lost. */
	client->curl.easy_getinfo(client->easy, CURLINFO_RESPONSE_CODE, &result->status);
	client->curl.easy_getinfo(client->easy, CURLINFO_REQUEST_SIZE, &request_bytes);
	result->was_sent = request_bytes > 0;
	if (result->status < 200) {
		result->status = 0;
		explain_no_response(client, code, result);
		return;
	}
	client->curl.easy_getinfo(client->easy, CURLINFO_CONTENT_TYPE, &type);
	client->curl.easy_getinfo(client->easy, CURLINFO_RETRY_AFTER, &pause_seconds);
	if (pause_seconds > 0)
		result->retry_after_ns =
			(uint64_t)MIN(pause_seconds, MAX_RETRY_AFTER_SECONDS) * NS_PER_SECOND;

	/* A login page or a web app answers 200 to anything, and stores nothing. */
	bool is_web_page = type && strncasecmp(type, "text/html", strlen("text/html")) == 0 &&
			   client->response_bytes > 0;
	interpret_response(client, is_web_page, result);
}

bool http_client_advance(struct http_client *client, int wake_fd, int timeout_ms,
			 struct http_result *result)
{
	struct curl_waitfd wake = {.fd = wake_fd, .events = CURL_WAIT_POLLIN};
	int count;

	client->curl.multi_poll(client->multi, &wake, wake_fd >= 0, timeout_ms, NULL);
	client->curl.multi_perform(client->multi, &count);

	const CURLMsg *message = client->curl.multi_info_read(client->multi, &count);
	if (!message)
		return false;
	read_result(client, message->data.result, result);
	http_client_cancel(client);
	return true;
}
