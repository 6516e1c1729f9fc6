/* Parses plain strings, paths, and secrets kept in files. */
#include "shm/settings/text.h"
#include "shm/settings/types.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int store_string(struct setting_input *input, const char *text)
{
	if (text_has_control(text))
		return setting_refuse(input, "it holds a line break or another control character");
	if (strlen(text) > input->row->max)
		return setting_refuse(input, "it is longer than %zu bytes",
				      (size_t)input->row->max);
	return text_replace(input->field, text);
}

static int parse_string(struct setting_input *input)
{
	return store_string(input, input->text);
}

void setting_format_string(const struct setting *row, const void *field, struct text_buffer *out)
{
	const char *text = *(char *const *)field;

	(void)row;
	if (!text || !*text)
		return;
	/* The parser strips outer blanks and one pair of quotes, so protect those with a further
	 * pair. */
	bool wrap =
		strchr("\"'" TEXT_BLANKS, text[0]) || strchr(TEXT_BLANKS, text[strlen(text) - 1]);
	text_append(out, wrap ? "\"" : "");
	text_append(out, text);
	text_append(out, wrap ? "\"" : "");
}

void setting_release_string(void *field)
{
	free(*(char **)field);
}

int setting_absolute_path(struct setting_input *input, const char *path, char **out)
{
	const char *home = getenv("HOME");
	char *current = NULL;
	int length;

	while (path[0] == '.' && path[1] == '/')
		path += 1 + strspn(path + 1, "/");
	if (path[0] == '/')
		length = asprintf(out, "%s", path);
	else if (path[0] == '~' && path[1] == '/' && home && home[0] == '/')
		length = asprintf(out, "%s%s", home, path + 1); /* shells leave --flag=~/x alone */
	else if ((current = getcwd(NULL, 0)))
		length = asprintf(out, "%s/%s", current[1] ? current : "", path);
	else
		return setting_refuse(input, "the current folder is unknown: %s", strerror(errno));
	free(current);
	if (length >= 0 && length < PATH_MAX)
		return 0;
	if (length >= 0)
		free(*out);
	*out = NULL;
	return length < 0 ? -ENOMEM : setting_refuse(input, "the path is too long");
}

static int parse_path(struct setting_input *input)
{
	char *path = NULL;
	int result = *input->text ? setting_absolute_path(input, input->text, &path) : 0;

	if (result < 0)
		return result;
	setting_release_string(input->field);
	*(char **)input->field = path;
	return 0;
}

static ssize_t read_up_to(const char *path, char *bytes, size_t capacity)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	size_t size = 0;
	ssize_t result = 1;

	if (fd < 0)
		return -errno;
	while (size < capacity && (result > 0 || result == -EINTR)) {
		result = read(fd, bytes + size, capacity - size);
		if (result < 0)
			result = -errno;
		else
			size += result;
	}
	close(fd);
	return result < 0 ? result : (ssize_t)size;
}

/* Strips a byte-order mark, and converts the UTF-16 that PowerShell writes. Returns the new
 * size. UTF-16 beyond ASCII becomes NUL, for the caller to refuse. */
static size_t decode_saved_text(char *bytes, size_t size)
{
	bool big_endian = size >= 2 && memcmp(bytes, "\xfe\xff", 2) == 0;
	size_t length = 0;

	if (size >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0) {
		memmove(bytes, bytes + 3, size - 3);
		return size - 3;
	}
	if (!big_endian && (size < 2 || memcmp(bytes, "\xff\xfe", 2) != 0))
		return size;
	for (size_t at = 2; at + 1 < size; at += 2) {
		char low = bytes[at + big_endian];

		bytes[length++] = bytes[at + !big_endian] || (low & 0x80) ? '\0' : low;
	}
	return length;
}

int setting_read_text_file(struct setting_input *input, size_t max_bytes, char **out)
{
	size_t capacity = 2 * max_bytes + 16;
	char *path = NULL;
	int result = setting_absolute_path(input, input->text, &path);

	*out = NULL;
	if (result < 0)
		return result;
	char *bytes = calloc(1, capacity + 1);
	ssize_t size = bytes && path ? read_up_to(path, bytes, capacity) : -ENOMEM;
	if (size < 0) {
		result = setting_refuse(input, "can't read it: %s", strerror((int)-size));
	} else if ((size_t)size == capacity) {
		result = setting_refuse(input, "the file is too large");
	} else {
		size_t length = decode_saved_text(bytes, size);

		bytes[length] = '\0';
		if (strlen(bytes) < length)
			result = setting_refuse(input, "the file is not plain text in UTF-8");
	}
	free(path);
	if (result == 0)
		*out = bytes;
	else
		free(bytes);
	return result;
}

static int parse_secret_file(struct setting_input *input)
{
	char *text;
	int result = setting_read_text_file(input, input->row->max, &text);

	if (!text)
		return result;
	const char *secret = text_unwrap(text);
	result = *secret ? store_string(input, secret) : setting_refuse(input, "the file is empty");
	free(text);
	return result;
}

const struct setting_type setting_type_string = {
	.parse = parse_string, .format = setting_format_string, .release = setting_release_string};
const struct setting_type setting_type_path = {
	.parse = parse_path, .format = setting_format_string, .release = setting_release_string};
const struct setting_type setting_type_secret_file = {.parse = parse_secret_file};
