#include "shm/settings/otel_variables.h"

#include "shm/settings/sources.h"
#include "shm/settings/text.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OTLP(name) "OTEL_EXPORTER_OTLP_" name
#define ENDPOINT OTLP("ENDPOINT")
#define PROFILES_ENDPOINT OTLP("PROFILES_ENDPOINT")
#define RESOURCE_ATTRIBUTES "OTEL_RESOURCE_ATTRIBUTES"

/* The first of these variables that has a value, or NULL. */
#define FIRST_SET(...) first_set((const char *const[]){__VA_ARGS__, NULL})

static const char *first_set(const char *const *variables)
{
	while (*variables && !setting_variable_value(*variables))
		variables++;
	return *variables;
}

static bool variable_is(const char *variable, const char *word)
{
	static const char wrapping[] = "\"'" TEXT_BLANKS;
	const char *value = setting_variable_value(variable);

	if (!value)
		return false;
	value += strspn(value, wrapping);
	return text_matches(value, strcspn(value, wrapping), word);
}

/* The variable that names the server, or NULL. */
static const char *endpoint_variable(void)
{
	return variable_is("OTEL_SDK_DISABLED", "true") ? NULL
							: FIRST_SET(PROFILES_ENDPOINT, ENDPOINT);
}

static int load_variable(struct settings *settings, const char *name, const char *variable,
			 struct error *error)
{
	const char *value = setting_variable_value(variable);

	return value ? setting_set_if_unset(settings, name, variable, value, error) : 0;
}

/* The length of the scheme, host and port at the start of a server's URL. */
static size_t origin_bytes(const char *server)
{
	const char *host = strstr(server, "://") + strlen("://");

	return (size_t)(host - server) + strcspn(host, "/");
}

static bool names_our_server(const struct settings *settings, const char *variable)
{
	struct settings other;
	bool is_same = false;

	settings_init(&other);
	if (load_variable(&other, "server", variable, NULL) == 0 && other.server) {
		other.server[origin_bytes(other.server)] = '\0';
		is_same = text_matches(settings->server, origin_bytes(settings->server),
				       other.server);
	}
	settings_fini(&other);
	return is_same;
}

/* An endpoint for profiles alone is a complete URL. Parsing it as the server trimmed its path, so
 * the path is read from the variable again. */
static int take_whole_path(struct settings *settings, const char *variable, struct error *error)
{
	char *copy = strdup(setting_variable_value(variable));

	if (!copy)
		return error_set(error, -ENOMEM, "%s: out of memory", variable);

	const char *url = text_unwrap(text_trim(copy));
	const char *login_end = strrchr(url, '@');
	const char *path = login_end            ? strchr(login_end, '/')
			   : strstr(url, "://") ? url + origin_bytes(url)
						: strchr(url, '/');
	int result = setting_set_if_unset(settings, "otlp-path", variable,
					  path && *path ? path : "/", error);

	settings->server[origin_bytes(settings->server)] = '\0';
	free(copy);
	return result;
}

static int take_endpoint(struct settings *settings, const char *variable, struct error *error)
{
	bool is_for_profiles = strcmp(variable, PROFILES_ENDPOINT) == 0;
	const char *protocol = is_for_profiles
				       ? OTLP("PROFILES_PROTOCOL")
				       : FIRST_SET(OTLP("PROFILES_PROTOCOL"), OTLP("PROTOCOL"));

	if (variable_is(protocol, "grpc"))
		return error_set(error, -EINVAL,
				 "%s: profiles are sent over HTTP, not gRPC; give the server's "
				 "HTTP port, usually 4318, as RINGPROF_SERVER or in a whole "
				 "URL as " PROFILES_ENDPOINT,
				 protocol);

	int result = load_variable(settings, "server", variable, error);
	if (result < 0 || !settings->server)
		return result;
	if (settings->otlp_dialect == OTLP_DIALECT_AUTO)
		settings->otlp_dialect = OTLP_DIALECT_OPENTELEMETRY;
	return is_for_profiles && !settings->otlp_path ? take_whole_path(settings, variable, error)
						       : 0;
}

static void append_pair(struct text_buffer *json, const char *key, const char *value)
{
	text_append(json, json->size ? "," : "{");
	text_append_quoted(json, key);
	text_append(json, ":");
	text_append_quoted(json, value);
}

/* Handles a pair that must not become an ordinary tag or header. Returns 1 for such a pair, 0 for
 * any other, or -errno. */
static int take_special_pair(struct settings *settings, const char *variable, const char *key,
			     const char *value, struct error *error)
{
	/* Drop an Authorization header that would silently replace the user's own login. */
	if (strcmp(variable, RESOURCE_ATTRIBUTES) != 0)
		return settings->auth_user && text_is_word(key, "authorization");
	if (strcmp(key, "service.name") != 0)
		return 0;

	int result = setting_set_if_unset(settings, "app", variable, value, error);
	return result < 0 ? result : 1;
}

/* As strsep. */
static char *take_until(char **rest, char separator)
{
	char *start = *rest;

	*rest = start ? strchr(start, separator) : NULL;
	if (*rest)
		*(*rest)++ = '\0';
	return start;
}

/* The form is key=value,key=value, with percent-escapes and without quoting. */
static int load_pairs(struct settings *settings, const char *name, const char *variable,
		      struct error *error)
{
	const char *given = setting_variable_value(variable);
	struct text_buffer json = {0};
	int result = 0;

	if (!given)
		return 0;

	char *copy = strdup(given);
	char *rest = copy ? text_unwrap(copy) : NULL;
	for (char *item; result >= 0 && (item = take_until(&rest, ','));) {
		char *key = text_trim(take_until(&item, '='));

		if (!item && *key)
			result = error_set(error, -EINVAL,
					   "%s: an item has a name but no value; expected "
					   "key=value,key=value, with %%2C for a comma in a value",
					   variable);
		if (!item)
			continue;
		char *value = text_trim(item);
		text_decode_percents(key);
		text_decode_percents(value);
		result = take_special_pair(settings, variable, key, value, error);
		if (result == 0)
			append_pair(&json, key, value);
	}
	if (json.size)
		text_append(&json, "}");
	if (!copy || json.failed)
		result = error_set(error, -ENOMEM, "%s: out of memory", variable);
	if (result >= 0 && json.size)
		result = setting_set_if_unset(settings, name, variable, json.bytes, error);
	free(json.bytes);
	free(copy);
	return result < 0 ? result : 0;
}

static int load_timeout(struct settings *settings, const char *variable, struct error *error)
{
	const char *value = setting_variable_value(variable);
	char text[64];

	if (!value)
		return 0;

	/* Here a number without a unit is in milliseconds. 0 means no limit, for which we take our
	 * maximum. */
	size_t digits = strspn(value, "0123456789");
	if (digits == 0 || value[digits + strspn(value + digits, TEXT_BLANKS)])
		return load_variable(settings, "push-timeout", variable, error);
	snprintf(text, sizeof text, "%.*sms", (int)digits, value);
	return setting_set_if_unset(settings, "push-timeout", variable,
				    strspn(value, "0") == digits ? "1h" : text, error);
}

static int take_connection_from(struct settings *settings, const char *headers,
				const char *certificate, const char *timeout, struct error *error)
{
	int result = headers ? load_pairs(settings, "headers", headers, error) : 0;

	if (result == 0)
		result = load_variable(settings, "ca-file", certificate, error);
	return result < 0 ? result : load_timeout(settings, timeout, error);
}

/* Headers hold credentials, so each variable applies only to the server that it was set for. */
static int take_connection(struct settings *settings, struct error *error)
{
	const char *profiles_server = FIRST_SET(PROFILES_ENDPOINT, ENDPOINT);
	bool own_apply = !profiles_server || names_our_server(settings, profiles_server);
	bool shared_apply = names_our_server(
		settings, FIRST_SET(ENDPOINT, OTLP("TRACES_ENDPOINT"), OTLP("METRICS_ENDPOINT"),
				    OTLP("LOGS_ENDPOINT"), PROFILES_ENDPOINT));
	int result = 0;

	/* The first to give a value wins. */
	if (own_apply)
		result = take_connection_from(settings, OTLP("PROFILES_HEADERS"),
					      OTLP("PROFILES_CERTIFICATE"),
					      OTLP("PROFILES_TIMEOUT"), error);
	if (result < 0 || !shared_apply)
		return result;

	/* Headers for profiles alone replace those for all signals, and are not added to them. */
	bool has_own_headers = own_apply && FIRST_SET(OTLP("PROFILES_HEADERS"));
	return take_connection_from(settings, has_own_headers ? NULL : OTLP("HEADERS"),
				    OTLP("CERTIFICATE"), OTLP("TIMEOUT"), error);
}

static int take_resource(struct settings *settings, struct error *error)
{
	int result = load_variable(settings, "app", "OTEL_SERVICE_NAME", error);

	return result < 0 ? result : load_pairs(settings, "tags", RESOURCE_ATTRIBUTES, error);
}

/* A host that did not set up its exporter has not loaded the exporter's settings, so it checks the
 * variables to learn whether OpenTelemetry is in use. */
static bool host_uses_otel_resource(const struct settings *settings)
{
	static const char dialect[] = "RINGPROF_OTLP_DIALECT";

	if (variable_is(dialect, "pyroscope"))
		return !settings->sidecar && endpoint_variable() &&
		       !FIRST_SET("RINGPROF_SERVER", "PYROSCOPE_SERVER_ADDRESS");
	return variable_is(dialect, "opentelemetry") || variable_is(dialect, "otel");
}

int otel_variables_load(struct settings *settings, unsigned scopes, struct error *error)
{
	if (!(scopes & SCOPE_EXPORTER))
		return host_uses_otel_resource(settings) ? take_resource(settings, error) : 0;

	const char *endpoint =
		settings_is_given(settings, SETTING_FIELD(server)) ? NULL : endpoint_variable();
	if (settings->protocol != PROTOCOL_OTLP ||
	    (!endpoint && settings->otlp_dialect != OTLP_DIALECT_OPENTELEMETRY))
		return 0;

	/* A sidecar's host sends nothing itself. */
	bool connects = !(scopes & SCOPE_HOST && settings->sidecar);
	int result = connects && endpoint ? take_endpoint(settings, endpoint, error) : 0;
	if (result == 0 && connects && settings->server)
		result = take_connection(settings, error);
	/* A process that starts an exporter is itself a host, or starts one, so it needs the app's
	 * name and the tags. */
	if (result == 0 && scopes & SCOPE_LAUNCHER)
		result = take_resource(settings, error);
	return result;
}
