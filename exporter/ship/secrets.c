#include "exporter/ship/secrets.h"
#include "exporter/base/memory.h"
#include "exporter/ship/libcurl.h"

#include <stdlib.h>
#include <string.h>

#define MASK "***"
/* A shorter secret turns up in ordinary words, and masking it there would give it away. */
#define MIN_SECRET_BYTES (sizeof MASK - 1)

static void add_secret(struct secrets *secrets, const char *text)
{
	if (text && strlen(text) >= MIN_SECRET_BYTES)
		interner_add_text(&secrets->texts, text);
}

/* Without padding, which holds no secret. */
static char *base64(const char *text)
{
	static const char alphabet[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	size_t bits = strlen(text) * 8;
	char *encoded = memory_zeroed(bits / 6 + 2, 1);

	for (size_t bit = 0; bit < bits; bit += 6) {
		unsigned pair = (unsigned)(uint8_t)text[bit / 8] << 8 | (uint8_t)text[bit / 8 + 1];

		encoded[bit / 6] = alphabet[(pair >> (10 - bit % 8)) & 63];
	}
	return encoded;
}

/* The password, and the form that basic authentication sends it in. */
static void add_login(struct secrets *secrets, const char *user, const char *password)
{
	if (!user && !password)
		return;

	AUTO_FREE char *login = memory_format("%s:%s", user ? user : "", password ? password : "");
	AUTO_FREE char *encoded = base64(login);
	add_secret(secrets, password && *password ? password : user);
	add_secret(secrets, encoded);
}

static void add_proxy(struct secrets *secrets, const char *proxy, const struct libcurl *libcurl)
{
	CURLU *url = libcurl->url();
	char *user = NULL;
	char *password = NULL;

	if (!url)
		memory_exhausted();
	if (libcurl->url_set(url, CURLUPART_URL, proxy,
			     CURLU_GUESS_SCHEME | CURLU_NON_SUPPORT_SCHEME) == CURLUE_OK) {
		libcurl->url_get(url, CURLUPART_USER, &user, CURLU_URLDECODE);
		libcurl->url_get(url, CURLUPART_PASSWORD, &password, CURLU_URLDECODE);
		add_login(secrets, user, password);
	}
	/* libcurl quotes in full a proxy that it can't use. */
	if (strchr(proxy, '@'))
		add_secret(secrets, proxy);
	libcurl->free(user);
	libcurl->free(password);
	libcurl->url_cleanup(url);
}

void secrets_init(struct secrets *secrets, const struct settings *settings,
		  const struct libcurl *libcurl)
{
	const char *proxies[] = {
		settings->proxy,       getenv("http_proxy"), getenv("https_proxy"),
		getenv("HTTPS_PROXY"), getenv("all_proxy"),  getenv("ALL_PROXY"),
		getenv("HTTP_PROXY"),
	};

	*secrets = (struct secrets){0};
	add_login(secrets, settings->auth_user, settings->auth_password);
	add_secret(secrets, settings->auth_token);
	for (size_t i = 0; i < settings->headers.count; i++) {
		const char *value = settings->headers.items[i].value;
		const char *after_scheme = strrchr(value, ' ');

		add_secret(secrets, value);
		if (after_scheme)
			add_secret(secrets, after_scheme + 1);
	}
	for (size_t i = 0; i < sizeof proxies / sizeof *proxies; i++)
		if (proxies[i])
			add_proxy(secrets, proxies[i], libcurl);
}

void secrets_fini(struct secrets *secrets)
{
	interner_fini(&secrets->texts);
}

void secrets_hide(const struct secrets *secrets, char *text)
{
	size_t size = strlen(text);
	AUTO_FREE bool *hidden = memory_zeroed(size, sizeof *hidden);
	char *end = text;

	/* All are marked before any is replaced, because one secret may overlap another. */
	for (uint32_t id = 0; id < secrets->texts.count; id++) {
		size_t length;
		const char *secret = interner_key(&secrets->texts, id, &length);

		for (const char *at = text; (at = strstr(at, secret)); at++)
			memset(hidden + (at - text), true, length);
	}
	for (size_t at = 0; at < size; at++) {
		if (!hidden[at])
			*end++ = text[at];
		else if (at == 0 || !hidden[at - 1])
			end = mempcpy(end, MASK, strlen(MASK));
	}
	*end = '\0';
}
