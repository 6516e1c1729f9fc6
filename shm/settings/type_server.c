/* Parses and normalizes the server's URL, and moves credentials in it to their own settings. */
#include "shm/settings/sources.h"
#include "shm/settings/text.h"
#include "shm/settings/types.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define PUSH_PATH "/push.v1.PusherService/Push"

struct url {
	const char *scheme;
	char *user;
	char *password;
	char *address; /* the host, the port and the path */
};

static int split_url(struct setting_input *input, struct url *url)
{
	char *text = input->text;
	size_t word = strcspn(text, ":/@");

	if (strncmp(text + word, "://", 3) == 0) {
		if (text_matches(text, word, "http"))
			url->scheme = "http://";
		else if (text_matches(text, word, "https"))
			url->scheme = "https://";
		else
			return setting_refuse(input, "the scheme is not http or https");
		text += word + 3;
	}
	/* Take the last '@', even after a '/': a token that was pasted in unescaped may hold one.
	 */
	char *at = strrchr(text, '@');
	url->address = at ? at + 1 : text;
	if (!at)
		return 0;
	*at = '\0';
	url->user = text;
	url->password = strchr(text, ':');
	if (url->password) {
		*url->password++ = '\0';
		text_decode_percents(url->password);
	}
	if (strchr(url->user, '/') || (url->password && strspn(url->password, "0123456789") > 0 &&
				       url->password[strspn(url->password, "0123456789")] == '/'))
		return setting_refuse(input,
				      "write '@' in a path as %%40, and '/' in a password as %%2F");
	text_decode_percents(url->user);
	if (text_has_control(url->user) || (url->password && text_has_control(url->password)))
		return setting_refuse(input, "its credentials hold a control character");
	return 0;
}

/* The length of the host at the start of `address`; 0 when there is none. */
static size_t host_length(const char *address)
{
	size_t length = 0;

	if (*address == '[') {
		length = strcspn(address, "]/");
		return length > 1 && address[length] == ']' ? length + 1 : 0;
	}
	while (text_is_letter(address[length]) || text_is_digit(address[length]) ||
	       (address[length] & 0x80) || (address[length] && strchr("-._", address[length])))
		length++;
	return length;
}

static int check_address(struct setting_input *input, struct url *url)
{
	static const char cloud[] = ".grafana.net";
	size_t host = host_length(url->address);
	const char *rest = url->address + host;
	unsigned port = 0;

	if (strpbrk(url->address, TEXT_BLANKS) || text_has_control(url->address))
		return setting_refuse(input, "it holds a blank");
	if (strpbrk(url->address, "?#"))
		return setting_refuse(input, "it holds a query or a fragment");
	if (*rest == ':') {
		for (rest++; text_is_digit(*rest) && port <= UINT16_MAX; rest++)
			port = port * 10 + (*rest - '0');
		if (port == 0 || port > UINT16_MAX || (*rest && *rest != '/'))
			return setting_refuse(input, "the port is not a number from 1 to 65535");
	}
	if (host == 0 || (*rest && *rest != '/'))
		return setting_refuse(input, "it has no valid host name");

	size_t suffix = strlen(cloud);
	bool in_cloud = host > suffix && text_matches(url->address + host - suffix, suffix, cloud);
	if (!url->scheme)
		url->scheme = port == 443 || in_cloud ? "https://" : "http://";
	return 0;
}

static void trim_path(struct settings *settings, char *address)
{
	size_t length = strlen(address);

	while (length > 0 && address[length - 1] == '/')
		address[--length] = '\0';
	if (text_ends_with(address, PUSH_PATH))
		address[length - strlen(PUSH_PATH)] = '\0';
	if (!text_ends_with(address, OTLP_PROFILES_PATH))
		return;
	address[length - strlen(OTLP_PROFILES_PATH)] = '\0';
	if (!settings_is_given(settings, SETTING_FIELD(protocol)))
		settings->protocol = PROTOCOL_OTLP;
}

static int set_credential_if_unset(struct settings *settings, size_t field_off, const char *text)
{
	if (!text || !*text || settings_is_given(settings, field_off))
		return 0;
	settings_mark_given(settings, field_off);
	return text_replace((char **)((char *)settings + field_off), text);
}

static int parse_server(struct setting_input *input)
{
	struct text_buffer whole = {0};
	struct url url = {0};

	if (!*input->text)
		return text_replace(input->field, "");
	int result = split_url(input, &url);
	if (result < 0 || !url.address)
		return -EINVAL;
	result = check_address(input, &url);
	if (result < 0)
		return result;
	trim_path(input->settings, url.address);
	text_append(&whole, url.scheme);
	text_append(&whole, url.address);
	result = whole.failed ? -ENOMEM : text_replace(input->field, whole.bytes);
	free(whole.bytes);
	if (result == 0)
		result = set_credential_if_unset(input->settings, SETTING_FIELD(auth_user),
						 url.user);
	if (result == 0)
		result = set_credential_if_unset(input->settings, SETTING_FIELD(auth_password),
						 url.password);
	return result;
}

const struct setting_type setting_type_server = {
	.parse = parse_server, .format = setting_format_string, .release = setting_release_string};
