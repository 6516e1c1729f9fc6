#include "tools/lib/time_text.h"
#include "shm/base/clock.h"
#include "shm/settings/text.h"
#include "shm/settings/types.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define MAX_TEXT_BYTES 128
#define MAX_UNIX_SECONDS INT64_C(9000000000)
/* A plain number from here up is a Unix time: as an offset into a recording it would be 31 years.
 */
#define MIN_PLAIN_UNIX_SECONDS 1000000000

/* Reads an optional fraction of a second, ignoring digits past a nanosecond. Returns its end. */
static const char *read_fraction(const char *at, uint64_t *ns)
{
	*ns = 0;
	if ((*at == '.' || *at == ',') && text_is_digit(at[1]))
		for (uint64_t unit_ns = NS_PER_SECOND / 10; text_is_digit(*++at); unit_ns /= 10)
			*ns += unit_ns * (uint64_t)(*at - '0');
	return at;
}

/* Reads a number as seconds, milliseconds, microseconds or nanoseconds: the first of these that
 * gives a date before 2255.
 */
static bool read_number(const char *text, uint64_t *ns)
{
	uint64_t fraction_ns;
	char *end;

	errno = 0;

	uint64_t number = strtoull(text, &end, 10);
	if (!text_is_digit(*text) || errno || *read_fraction(end, &fraction_ns))
		return false;
	for (uint64_t unit_ns = NS_PER_SECOND; unit_ns; unit_ns /= 1000, fraction_ns /= 1000) {
		if (number < MAX_UNIX_SECONDS * NS_PER_SECOND / unit_ns) {
			*ns = number * unit_ns + fraction_ns;
			return true;
		}
	}
	return false;
}

static bool read_duration(const char *text, uint64_t *ns)
{
	static const struct setting row = {.name = "time", .max = INT64_MAX};
	char copy[MAX_TEXT_BYTES];
	struct setting_input input = {.row = &row, .field = ns, .text = copy};

	/* "1,500" could mean 1.5 or 1500, so a duration may not have a decimal comma. */
	return (!strchr(text, ',') && read_number(text, ns)) ||
	       (snprintf(copy, sizeof copy, "%s", text) < (int)sizeof copy &&
		setting_type_duration.parse(&input) == 0);
}

struct date {
	struct tm fields;
	uint64_t fraction_ns;
	bool has_zone;
};

/* These three return the end of what they read, or NULL on failure. They pass NULL on, so they can
 * be chained. */

static const char *read_clock(const char *at, struct date *date)
{
	if (!at)
		return NULL;
	if (strspn(at, "0123456789") == strlen("140500"))
		return strptime(at, "%H%M%S", &date->fields);
	at = strptime(at, "%H:%M", &date->fields);
	if (at && *at == ':' && (at = strptime(at + 1, "%S", &date->fields)))
		at = read_fraction(at, &date->fraction_ns);
	return at;
}

/* The zone is optional. Abbreviations such as CST are ambiguous, so besides UTC only those of the
 * local zone are accepted. */
static const char *read_zone(const char *at, struct date *date)
{
	static const char *const universal[] = {"UTC", "GMT", "Z"};

	if (!at)
		return NULL;
	at += strspn(at, " ");

	size_t size = strcspn(at, " ");
	if (*at == '+' || *at == '-') {
		date->has_zone = true;
		return strptime(at, "%z", &date->fields);
	}
	for (size_t i = 0; i < sizeof universal / sizeof *universal; i++)
		date->has_zone |=
			size == strlen(universal[i]) && strncasecmp(at, universal[i], size) == 0;
	if (date->has_zone)
		return at + size;
	tzset();
	for (int is_dst = 0; is_dst < 2; is_dst++) {
		if (size && text_matches(at, size, tzname[is_dst])) {
			date->fields.tm_isdst = is_dst;
			return at + size;
		}
	}
	return at;
}

static const char *read_format(const char *at, const char *format, struct date *date)
{
	return at ? strptime(at, format, &date->fields) : NULL;
}

static bool read_date_and_clock(const char *text, struct date *date)
{
	/* ISO 8601, the logs of Go and nginx, our post-mortems' names, `date -R`, and `date`. */
	static const struct {
		const char *before_clock;
		const char *after_zone;
	} forms[] = {
		{"%Y-%m-%d", ""},     {"%Y/%m/%d", ""},    {"%Y%m%d", ""},
		{"%a, %d %b %Y", ""}, {"%a %b %d", " %Y"},
	};

	for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
		*date = (struct date){.fields.tm_isdst = -1};

		const char *at = read_format(text, forms[i].before_clock, date);
		if (at && *at && strchr("Tt ", *at))
			at = read_zone(read_clock(at + 1, date), date);
		at = read_format(at, forms[i].after_zone, date);
		if (at && !*at)
			return true;
	}
	return false;
}

static bool read_date(const char *text, uint64_t *ns)
{
	struct date date;
	struct tm *fields = &date.fields;

	if (!read_date_and_clock(text, &date))
		return false;

	/* strptime takes 31 February, which would become a day in March. */
	struct tm day = {
		.tm_year = fields->tm_year, .tm_mon = fields->tm_mon, .tm_mday = fields->tm_mday};
	if (timegm(&day) == -1 || day.tm_mon != fields->tm_mon)
		return false;

	long offset = fields->tm_gmtoff;
	time_t seconds = date.has_zone ? timegm(fields) - offset : mktime(fields);
	*ns = (uint64_t)seconds * NS_PER_SECOND + date.fraction_ns;
	return seconds >= 0 && seconds < MAX_UNIX_SECONDS;
}

static bool read_time_of_day(const char *text, struct replay_time *time)
{
	struct date date = {0};
	const struct tm *fields = &date.fields;
	const char *end = read_zone(read_clock(text, &date), &date);
	int seconds = (fields->tm_hour * 60 + fields->tm_min) * 60 + fields->tm_sec;

	*time = (struct replay_time){.kind = REPLAY_TIME_OF_DAY,
				     .ns = (uint64_t)seconds * NS_PER_SECOND + date.fraction_ns,
				     .has_zone = date.has_zone,
				     .zone_seconds = fields->tm_gmtoff};
	return end && !*end;
}

static bool trim(const char *text, char trimmed[MAX_TEXT_BYTES])
{
	text += strspn(text, " \t\r\n");

	size_t size = strlen(text);
	while (size && strchr(" \t\r\n", text[size - 1]))
		size--;
	return snprintf(trimmed, MAX_TEXT_BYTES, "%.*s", (int)size, text) < MAX_TEXT_BYTES;
}

bool time_text_read_length(const char *text, struct replay_time *time)
{
	char word[MAX_TEXT_BYTES];

	*time = (struct replay_time){.kind = REPLAY_TIME_BEFORE_END};
	return trim(text, word) && read_duration(word + (*word == '-' || *word == '+'), &time->ns);
}

bool time_text_read(const char *text, struct replay_time *time)
{
	char word[MAX_TEXT_BYTES];

	*time = (struct replay_time){.kind = REPLAY_TIME_ABSOLUTE};
	if (!trim(text, word))
		return false;
	if (*word == '@')
		return read_number(word + 1, &time->ns) || read_duration(word + 1, &time->ns);
	if (read_number(word, &time->ns) && time->ns >= MIN_PLAIN_UNIX_SECONDS * NS_PER_SECOND)
		return true;
	/* Eight digits such as 20260301 are a date: as seconds they would be over seven months. */
	if (strlen(word) == strlen("20260301") && !word[strspn(word, "0123456789")] &&
	    read_date(word, &time->ns))
		return true;
	if (strcasecmp(word, "now") == 0) {
		time->ns = clock_ns(CLOCK_REALTIME);
		return true;
	}
	if (time_text_read_length(word, time)) {
		time->kind = *word == '-' ? REPLAY_TIME_BEFORE_END : REPLAY_TIME_AFTER_START;
		return true;
	}
	time->kind = REPLAY_TIME_ABSOLUTE;
	return read_date(word, &time->ns) || read_time_of_day(word, time);
}
