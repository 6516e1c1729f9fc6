#include "tools/lib/remote.h"
#include "exporter/base/file.h"
#include "exporter/base/memory.h"
#include "exporter/base/text.h"
#include "exporter/output/formats/json_text.h"
#include "exporter/service/control/address.h"
#include "exporter/service/control/registry.h"
#include "tools/lib/print.h"

#include <errno.h>
#include <stdlib.h>

#define MAX_LISTED 20
#define MAX_DESCRIBED 5
#define DESCRIBE_TIMEOUT_MS 1000

bool remote_add_choice(json_t *request, const struct remote_target *choice)
{
	if (choice->app)
		json_object_set_new(request, "app", json_from_text(choice->app));
	if (choice->id)
		json_object_set_new(request, "id", json_from_text(choice->id));
	if (!choice->pid)
		return true;

	char *end;
	long pid = strtol(choice->pid, &end, 10);
	if (*end || pid < 1 || pid > INT32_MAX)
		return print_failure(false, "--pid needs a positive number, not \"%s\"",
				     choice->pid);
	json_object_set_new(request, "pid", json_integer(pid));
	return true;
}

/* Prints an exporter's folder. Session folders have random names, so with `ask` it also shows what
 * runs there. */
static void describe(const char *folder, bool ask)
{
	struct control_client *client = NULL;
	json_auto_t *status = NULL;
	AUTO_FREE char *path = text_printable(folder);

	if (ask && control_client_new(folder, &client, NULL) == 0)
		control_client_call(client, json_pack("{ss}", "command", "status"),
				    DESCRIBE_TIMEOUT_MS, &status, NULL);

	const json_t *hosts = json_object_get(status, "hosts");
	AUTO_FREE char *app = text_printable(json_text_at(json_array_get(hosts, 0), "app"));
	fprintf(stderr, "  --dir %s", path);
	if (json_array_size(hosts))
		fprintf(stderr, "  # %s (pid %.0f)%s", app,
			json_number_at(json_array_get(hosts, 0), "pid"),
			json_array_size(hosts) > 1 ? " and others" : "");
	fputc('\n', stderr);
	control_client_free(client);
}

/* Returns its folder, for free(), or NULL unless there is exactly one. */
static char *find_only_exporter(void)
{
	const char *sidecar = getenv("RINGPROF_SIDECAR");
	AUTO_CLOSE int fd = sidecar && *sidecar ? control_folder_open(sidecar) : -ESRCH;
	AUTO(interner) folders = {0};

	if (fd >= 0)
		return memory_copy_string(sidecar);
	registry_find(&folders);
	if (folders.count == 1)
		return memory_copy_string(interner_key(&folders, 0, NULL));
	if (folders.count == 0)
		return print_failure(
			NULL, "found no exporter of this user; start one with `ringprof run` or "
			      "ringprof-exporter, or name its folder with --dir FOLDER");
	print_message("%u exporters are running; choose one:", folders.count);
	for (uint32_t i = 0; i < folders.count && i < MAX_LISTED; i++)
		describe(interner_key(&folders, i, NULL), folders.count <= MAX_DESCRIBED);
	return NULL;
}

struct control_client *remote_connect(const char *folder)
{
	AUTO_FREE char *found = folder ? NULL : find_only_exporter();
	struct control_client *client = NULL;
	struct error error;

	if ((folder || found) && control_client_new(folder ? folder : found, &client, &error) < 0)
		print_message("%s", error.text);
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
