/* Each Criterion test is a process of its own, so it may change its environment and its folder. */
#ifndef TESTS_UNIT_SETTINGS_FIXTURE_H
#define TESTS_UNIT_SETTINGS_FIXTURE_H

#include "shm/session/session.h"
#include "shm/settings/text.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

static struct settings settings;
static struct error error;
static char scratch[] = "/dev/shm/ringprof-unit-XXXXXX";

static inline void set_up(void)
{
	clearenv();
	cr_assert_not_null(mkdtemp(scratch));
	cr_assert_eq(chdir(scratch), 0);
	settings_init(&settings);
}

static inline void tear_down(void)
{
	settings_fini(&settings);
	session_remove(scratch);
}

static inline void start_afresh(void)
{
	settings_fini(&settings);
	settings_init(&settings);
}

static inline void set(const char *name, const char *value)
{
	cr_assert_eq(settings_set(&settings, name, value, &error), 0, "%s", error.text);
}

static inline void load(void)
{
	cr_assert_eq(settings_load_environment(&settings, SCOPE_ALL, &error), 0, "%s", error.text);
}

static inline void expect_in_error(const char *words)
{
	cr_expect_not_null(strstr(error.text, words), "\"%s\" lacks \"%s\"", error.text, words);
}

static inline void write_file(const char *path, const char *bytes, size_t size)
{
	FILE *file = fopen(path, "we");

	cr_assert_not_null(file);
	fwrite(bytes, 1, size, file);
	cr_assert_eq(fclose(file), 0);
}

/* Formats each pair as "<key|value>". */
static inline const char *describe(const struct setting_pairs *pairs)
{
	static char text[1024];

	*text = '\0';
	for (size_t i = 0; i < pairs->count; i++)
		snprintf(text + strlen(text), sizeof text - strlen(text), "<%s|%s>",
			 pairs->items[i].key, pairs->items[i].value);
	return text;
}

static inline void add_tag(const char *key, const char *value)
{
	struct text_buffer pair = {0};

	text_append(&pair, "{");
	text_append_quoted(&pair, key);
	text_append(&pair, ":");
	text_append_quoted(&pair, value);
	text_append(&pair, "}");
	cr_assert_eq(settings_set(&settings, "tags", pair.bytes, &error), 0);
	free(pair.bytes);
}

#endif
