/* `ringprof top`: asks a running exporter for its hottest functions, once or again and again. */
#include "exporter/base/memory.h"
#include "exporter/model/profile.h"
#include "exporter/output/formats/json_text.h"
#include "exporter/service/control/handlers.h"
#include "tools/command/subcommands.h"
#include "tools/lib/remote.h"
#include "tools/lib/terminal.h"
#include "tools/lib/top_table.h"

#include <errno.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_SECONDS 2
#define REPLY_TIMEOUT_MS 90000 /* on top of the time that a table covers */
#define KEY_WAIT_MS 50
#define PLAIN_ROWS 50
#define PLAIN_COLUMNS 1000
#define FIELD(member) offsetof(struct top_options, member)

struct top_options {
	struct remote_target target;
	const char *by, *type, *seconds;
	bool once, as_json;
};

struct top {
	struct control_client *client;
	const char *app;
	const char *type;
	double seconds;
	bool by_host;
	json_t *tag;   /* a string, or NULL */
	json_t *reply; /* the one shown */
	bool held;     /* the user froze the table with the space bar */
};

static json_t *make_request(const struct top *top)
{
	return json_pack("{sssssfsosO*}", "command", "top", "type", top->type, "seconds",
			 top->seconds, "app", json_from_text(top->app), "tag", top->tag);
}

static int timeout_ms(const struct top *top)
{
	return (int)(top->seconds * 1000) + REPLY_TIMEOUT_MS;
}

static void draw(const struct top *top, bool on_screen)
{
	struct top_layout layout = {top->by_host, json_string_value(top->tag), PLAIN_ROWS,
				    PLAIN_COLUMNS, on_screen};
	AUTO_FREE char *text = NULL;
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
}

static void choose_view(struct top *top, bool by_host, const char *tag)
{
	json_t *chosen = tag ? json_from_text(tag) : NULL;

	json_decref(top->tag);
	top->tag = chosen;
	top->by_host = by_host;
}

/* The tag after the current one in alphabetical order; after the last, the first. */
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
	return print_failure(false, "--seconds needs a number from %g to %d, not \"%s\"",
			     TOP_MIN_SECONDS, TOP_MAX_SECONDS, text);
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

static int top_main(const struct command_line *line)
{
	const struct top_options *given = line->values;
	struct top top = {
		.app = given->target.app, .type = given->type, .seconds = DEFAULT_SECONDS};
	struct error error;
	int result;

	if (given->seconds && !read_seconds(given->seconds, &top.seconds))
		return EXIT_USAGE;
	if (*top.type && !measure_named(top.type)) {
		struct choice_list types = {0};

		command_list_measures(&types);
		return print_failure(EXIT_USAGE, "--type needs %s, not \"%s\"",
				     choices_fill_in(CHOICES(" or "), &types).text, top.type);
	}
	setlocale(LC_CTYPE, "");
	top.client = remote_connect(given->target.folder);
	if (!top.client)
		return EXIT_FAILURE;
	if (given->by)
		read_view(&top, given->by);
	if (!given->once && !given->as_json && terminal_is_usable()) {
		setvbuf(stdout, NULL, _IONBF, 0);
		terminal_enter_full_screen();
		result = watch(&top, &error);
		terminal_restore();
	} else {
		result = control_client_call(top.client, make_request(&top), timeout_ms(&top),
					     &top.reply, &error);
		if (result == 0 && given->as_json)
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

static const struct command_option options[] = {
	{.name = "by",
	 .argument = "WHAT",
	 .help = "host, app, or the key of a tag (tag:KEY, if it is one of those)",
	 .field_off = FIELD(by)},
	{.name = "type",
	 .argument = "TYPE",
	 .help = CHOICES(" or ") "; by default the first of those that a host records",
	 .field_off = FIELD(type),
	 .list_choices = command_list_measures},
	{.name = "app",
	 .argument = "NAME",
	 .help = "Only this application",
	 .field_off = FIELD(target.app)},
	{.name = "seconds",
	 .argument = "N",
	 .help = "The time that each table covers, 0.1 to 60; by default 2",
	 .field_off = FIELD(seconds)},
	{.name = "once",
	 .help = "Print one table and end, even on a terminal",
	 .field_off = FIELD(once)},
	{.name = "json", .help = "Likewise, as JSON", .field_off = FIELD(as_json)},
	{.shared = exporter_folder_options},
	{0},
};

const struct command top_subcommand = {
	.name = "top",
	.summary = "Watch the hottest functions of a running exporter's hosts",
	.usage = "[OPTION]...",
	.description =
		"Shows the hottest functions of a running exporter's hosts, live. When not on a\n"
		"terminal, it prints one table and ends.\n",
	.options = options,
	.values = &(struct top_options){.target.app = "", .type = ""},
	.run = top_main,
};
