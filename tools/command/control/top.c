#include "exporter/base/memory.h"
#include "exporter/model/profile.h"
#include "exporter/service/control/handlers.h"
#include "exporter/service/control/json_text.h"
#include "tools/command/command.h"
#include "tools/command/control/top_table.h"
#include "tools/lib/remote.h"
#include "tools/lib/terminal.h"

#include <errno.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_SECONDS 2
#define PATIENCE_MS 90000
#define KEY_WAIT_MS 50
#define PLAIN_ROWS 50
#define PLAIN_COLUMNS 1000

static const char usage[] =
	"Usage: ringprof top [OPTION]...\n"
	"Shows the hottest functions of a running exporter's hosts, live. When not on a\n"
	"terminal, it prints one table and ends.\n\n"
	"  --by WHAT      host, app, or the key of a tag (tag:KEY, if it is one of those)\n"
	"  --type TYPE    cpu, wall, inuse_space, inuse_objects, alloc_space or alloc_objects;\n"
	"                 by default the first of those that a host records\n"
	"  --app NAME     Only this application\n"
	"  --seconds N    The time that each table covers, 0.1 to 60; by default 2\n"
	"  --once         Print one table and end, even on a terminal\n"
	"  --json         Likewise, as JSON\n" REMOTE_DIR_HELP;

struct top {
	struct control_client *client;
	const char *app;
	const char *type;
	double seconds;
	bool by_host;
	json_t *tag;   /* a string, or NULL */
	json_t *reply; /* the one shown */
	bool held;
};

static json_t *make_request(const struct top *top)
{
	return json_pack("{sssssfsosO*}", "command", "top", "type", top->type, "seconds",
			 top->seconds, "app", json_from_text(top->app), "tag", top->tag);
}

static int timeout_ms(const struct top *top)
{
	return (int)(top->seconds * 1000) + PATIENCE_MS;
}

static void draw(const struct top *top, bool on_screen)
{
	struct top_layout layout = {top->by_host, json_string_value(top->tag), PLAIN_ROWS,
				    PLAIN_COLUMNS, on_screen};
	char *text = NULL;
	size_t size = 0;
	FILE *stream = open_memstream(&text, &size); /* one write, so that nothing flickers */

	if (!stream)
		memory_exhausted();
	if (on_screen)
		terminal_size(&layout.rows, &layout.columns);
	top_table_print(stream, top->reply, &layout);
	if (fclose(stream) == 0)
		fwrite(text, 1, size, stdout);
	fflush(stdout);
	free(text);
}

static void choose_view(struct top *top, bool by_host, const char *tag)
{
	json_t *chosen = tag ? json_from_text(tag) : NULL;

	json_decref(top->tag);
	top->tag = chosen;
	top->by_host = by_host;
}

/* In the order of the alphabet, and round again. */
static const char *next_tag(const struct top *top)
{
	const char *current = top->tag ? json_string_value(top->tag) : "";
	const char *first = NULL, *next = NULL;
	const char *key;
	json_t *ranking;

	json_object_foreach(json_object_get(top->reply, "tags"), key, ranking)
	{
		if (!first || strcmp(key, first) < 0)
			first = key;
		if (strcmp(key, current) > 0 && (!next || strcmp(key, next) < 0))
			next = key;
	}
	return next ? next : first ? first : LABEL_SERVICE_NAME;
}

static void take_key(struct top *top, int key)
{
	if (key == 'a' || key == 'h')
		choose_view(top, key == 'h', NULL);
	else if (key == 't')
		choose_view(top, false, next_tag(top));
	else if (key == ' ')
		top->held = !top->held;
}

static int watch(struct top *top, struct error *error)
{
	int result = control_client_send(top->client, make_request(top), timeout_ms(top), error);

	draw(top, true);
	while (result == 0) {
		int key = terminal_wait(KEY_WAIT_MS);
		bool changed = key != TERMINAL_NOTHING;
		json_t *reply;

		if (key == 'q' || key == 'Q' || key == '\033' || key == TERMINAL_GONE)
			break;
		take_key(top, key);
		result = control_client_receive(top->client, 0, &reply, error);
		if (result == 0) {
			bool shown = !top->held || !top->reply;

			json_decref(shown ? top->reply : reply);
			if (shown)
				top->reply = reply;
			changed |= shown;
			result = control_client_send(top->client, make_request(top),
						     timeout_ms(top), error);
		} else if (result == -EAGAIN) {
			result = 0;
		}
		if (changed)
			draw(top, true);
	}
	return result;
}

static bool read_seconds(const char *text, double *seconds)
{
	char *end;

	*seconds = strtod(text, &end);
	if ((!*end || strcmp(end, "s") == 0) && *seconds >= TOP_MIN_SECONDS &&
	    *seconds <= TOP_MAX_SECONDS)
		return true;
	print_message("--seconds needs a number from %g to %d, not \"%s\"", TOP_MIN_SECONDS,
		      TOP_MAX_SECONDS, text);
	return false;
}

static void read_view(struct top *top, const char *by)
{
	if (strcmp(by, "host") == 0)
		choose_view(top, true, NULL);
	else if (strcmp(by, "app") == 0)
		choose_view(top, false, LABEL_SERVICE_NAME);
	else if (strncmp(by, "tag:", strlen("tag:")) == 0 && by[strlen("tag:")])
		choose_view(top, false, by + strlen("tag:"));
	else
		choose_view(top, false, by);
}

int top_main(char **argv)
{
	const char *folder = NULL, *by = NULL, *seconds = NULL, *once = NULL, *as_json = NULL;
	struct top top = {.app = "", .type = "", .seconds = DEFAULT_SECONDS};
	const struct remote_flag flags[] = {
		{"--dir", &folder, false},      {"--by", &by, false},
		{"--app", &top.app, false},     {"--type", &top.type, false},
		{"--seconds", &seconds, false}, {"--once", &once, true},
		{"--json", &as_json, true},     {0},
	};
	struct error error;
	int result = remote_read_flags(argv, usage, flags, 0);

	if (result >= 0)
		return result;
	if (seconds && !read_seconds(seconds, &top.seconds))
		return EXIT_USAGE;
	if (*top.type && !measure_named(top.type)) {
		print_message("--type needs " MEASURE_NAMES ", not \"%s\"", top.type);
		return EXIT_USAGE;
	}
	setlocale(LC_CTYPE, "");
	top.client = remote_connect(folder);
	if (!top.client)
		return EXIT_FAILURE;
	if (by)
		read_view(&top, by);

	if (!once && !as_json && terminal_is_usable()) {
		setvbuf(stdout, NULL, _IONBF, 0);
		terminal_take();
		result = watch(&top, &error);
		terminal_give_back();
	} else {
		result = control_client_call(top.client, make_request(&top), timeout_ms(&top),
					     &top.reply, &error);
		if (result == 0 && as_json)
			print_json(top.reply);
		else if (result == 0)
			draw(&top, false);
	}
	if (result < 0)
		print_message("%s", error.text);
	json_decref(top.reply);
	json_decref(top.tag);
	control_client_free(top.client);
	return result < 0 ? EXIT_FAILURE : print_finish();
}
