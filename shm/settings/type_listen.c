/* Parses an address to listen on. It is stored as HOST:PORT, with brackets around an IPv6 address.
 */
#include "shm/settings/text.h"
#include "shm/settings/types.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define HOST_BYTES DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-_"
#define MAX_HOST_BYTES 255
#define SCHEME "http://"

static bool is_host(const char *host)
{
	size_t size = strlen(host);

	if (host[0] == '[')
		return size > 3 && host[size - 1] == ']' &&
		       strspn(host + 1, DIGITS "abcdefABCDEF:.") == size - 2;
	return strspn(host, HOST_BYTES) == size;
}

static int parse_listen(struct setting_input *input)
{
	char address[MAX_HOST_BYTES + sizeof ":65535"];
	char *text = input->text;

	if (!*text)
		return text_replace(input->field, "");
	if (strncmp(text, SCHEME, strlen(SCHEME)) == 0)
		text += strlen(SCHEME);
	if (text_ends_with(text, "/"))
		text[strlen(text) - 1] = '\0';

	char *colon = strrchr(text, ':');
	const char *port = colon ? colon + 1 : text;
	const char *host = colon && colon > text ? text : "127.0.0.1";
	if (colon)
		*colon = '\0';
	if (!*port || port[strspn(port, DIGITS)] || strlen(host) > MAX_HOST_BYTES || !is_host(host))
		return -EINVAL;

	unsigned long number = strtoul(port, NULL, 10);
	if (number > UINT16_MAX)
		return setting_refuse(input, "the highest port is %d", UINT16_MAX);
	snprintf(address, sizeof address, "%s:%lu", host, number);
	return text_replace(input->field, address);
}

const struct setting_type setting_type_listen = {
	.parse = parse_listen, .format = setting_format_string, .release = setting_release_string};
