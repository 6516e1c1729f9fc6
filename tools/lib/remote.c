#include "tools/lib/remote.h"
#include "exporter/base/memory.h"
#include "exporter/base/text.h"
#include "exporter/service/control/address.h"
#include "exporter/service/control/json_text.h"
#include "exporter/service/control/registry.h"
#include "tools/lib/print.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_LISTED 20
#define MAX_DESCRIBED 5
#define DESCRIBE_TIMEOUT_MS 1000

/* Returns how many arguments it used, or 0. */
static int take_flag(char **argv, const struct remote_flag *flags)
{
	size_t length = strcspn(argv[0], "=");
	bool joined = argv[0][length] == '=';

	for (; flags->name; flags++) {
		if (strlen(flags->name) != length || strncmp(flags->name, argv[0], length) != 0)
			continue;
		if (flags->is_switch) {
			*flags->value = flags->name;
			if (joined)
				print_message("%s takes no value", flags->name);
			return !joined;
		}
		*flags->value = joined ? argv[0] + length + 1 : argv[1];
		if (*flags->value && **flags->value)
			return 2 - joined;
		print_message("%s needs a value", flags->name);
		return 0;
	}
	print_message("unknown option %.*s; --help lists them", (int)length, argv[0]);
	return 0;
}

int remote_read_flags(char **argv, const char *usage, const struct remote_flag *flags,
		      size_t max_words)
{
	char **words = argv;
	size_t count = 0;

	for (int used; *argv; argv += used) {
		if (strcmp(*argv, "--help") == 0 || strcmp(*argv, "-h") == 0) {
			fputs(usage, stdout);
			return EXIT_SUCCESS;
		}
		used = **argv == '-' ? take_flag(argv, flags) : 1;
		if (!used)
			return EXIT_USAGE;
		if (**argv == '-')
			continue;
		if (count == max_words) {
			print_message("unexpected \"%s\"; see --help", *argv);
			return EXIT_USAGE;
		}
		words[count++] = *argv;
	}
	words[count] = NULL;
	return -1;
}

bool remote_add_choice(json_t *request, const struct remote_choice *choice)
{
	if (choice->app)
		json_object_set_new(request, "app", json_from_text(choice->app));
	if (choice->id)
		json_object_set_new(request, "id", json_from_text(choice->id));
	if (!choice->pid)
		return true;

	char *end;
	long pid = strtol(choice->pid, &end, 10);
	if (*end || pid < 1 || pid > INT32_MAX) {
		print_message("--pid needs a positive number, not \"%s\"", choice->pid);
		return false;
	}
	json_object_set_new(request, "pid", json_integer(pid));
	return true;
}

/* Sessions have random names, so say what runs in each. */
static void describe(const char *folder, bool ask)
{
	struct control_client *client = NULL;
	json_t *status = NULL;
	char *path = text_printable(folder);

	if (ask && control_client_new(folder, &client, NULL) == 0)
		control_client_call(client, json_pack("{ss}", "command", "status"),
				    DESCRIBE_TIMEOUT_MS, &status, NULL);

	const json_t *hosts = json_object_get(status, "hosts");
	char *app = text_printable(json_text_at(json_array_get(hosts, 0), "app"));
	fprintf(stderr, "  --dir %s", path);
	if (json_array_size(hosts))
		fprintf(stderr, "  # %s (pid %.0f)%s", app,
			json_number_at(json_array_get(hosts, 0), "pid"),
			json_array_size(hosts) > 1 ? " and others" : "");
	fputc('\n', stderr);
	free(app);
	free(path);
	json_decref(status);
	control_client_free(client);
}

/* For free(). */
static char *find_only_exporter(void)
{
	const char *sidecar = getenv("RINGPROF_SIDECAR");
	int fd = sidecar && *sidecar ? control_folder_open(sidecar) : -ESRCH;
	struct interner folders = {0};
	char *found = NULL;

	if (fd >= 0) {
		close(fd);
		return memory_copy_string(sidecar);
	}
	registry_find(&folders);
	if (folders.count == 1) {
		found = memory_copy_string(interner_key(&folders, 0, NULL));
	} else if (folders.count == 0) {
		print_message("found no exporter of this user; start one with `ringprof run` or "
			      "ringprof-exporter, or name its folder with --dir FOLDER");
	} else {
		print_message("%u exporters are running; choose one:", folders.count);
		for (uint32_t i = 0; i < folders.count && i < MAX_LISTED; i++)
			describe(interner_key(&folders, i, NULL), folders.count <= MAX_DESCRIBED);
	}
	interner_fini(&folders);
	return found;
}

struct control_client *remote_connect(const char *folder)
{
	char *found = folder ? NULL : find_only_exporter();
	struct control_client *client = NULL;
	struct error error;

	if ((folder || found) && control_client_new(folder ? folder : found, &client, &error) < 0)
		print_message("%s", error.text);
	free(found);
	return client;
}

json_t *remote_call(const char *folder, json_t *request, int timeout_ms)
{
	struct control_client *client = remote_connect(folder);
	struct error error;
	json_t *reply = NULL;

	if (!client)
		json_decref(request);
	else if (control_client_call(client, request, timeout_ms, &reply, &error) < 0)
		print_message("%s", error.text);
	control_client_free(client);
	return reply;
}
