/*
 * Puts a symbolizer under the control of a test. Usage: symbols-driver CACHE_BYTES
 * [DEBUG_PATH]... Each line of input is a command, with fields split by tabs. Its output ends with
 * a line ".".
 *
 *   module file|vdso|jit BUILD_ID|- PATH   prints the new module's number
 *   reach MODULE FILE                      opens FILE as the module's file
 *   resolve MODULE ADDRESS...              prints INDEX, then five fields a frame, for each address
 *   timeouts ANSWER_MS IDLE_MS             sets the worker process's timeouts
 *   deadline MS                            sets the deadline to that long from now
 *   switch                                 changes to the other of two symbolizers
 *   bytes                                  prints the size of the cache
 */
#include "exporter/base/memory.h"
#include "exporter/symbolize/symbolizer.h"
#include "shm/base/clock.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct symbol_service *service;
static struct module **modules;
static size_t module_count, module_capacity;

static _Noreturn void fail(const char *why)
{
	fprintf(stderr, "symbols-driver: %s\n", why);
	exit(EXIT_FAILURE);
}

static const char *take_field(char **rest)
{
	if (!*rest)
		fail("a field is missing");
	return strsep(rest, "\t");
}

static uint64_t take_number(char **rest)
{
	return strtoull(take_field(rest), NULL, 0);
}

static struct module *take_module(char **rest)
{
	uint64_t number = take_number(rest);

	if (number >= module_count)
		fail("no such module");
	return modules[number];
}

static void add_module(char *rest)
{
	const char *kind_name = take_field(&rest);
	enum module_kind kind = strcmp(kind_name, "vdso") == 0  ? MODULE_KIND_VDSO
				: strcmp(kind_name, "jit") == 0 ? MODULE_KIND_JIT
								: MODULE_KIND_FILE;
	struct module_entry entry = {0};

	for (const char *id = take_field(&rest);
	     id[0] && id[1] && entry.build_id_bytes < MODULE_BUILD_ID_BYTES; id += 2)
		entry.build_id[entry.build_id_bytes++] =
			strtoul((char[]){id[0], id[1], '\0'}, NULL, 16);
	modules = memory_reserve(modules, &module_capacity, module_count + 1, sizeof(void *));
	modules[module_count] = module_new(kind, &entry, take_field(&rest));
	printf("%zu\n", module_count++);
}

static void print_text(const char *text)
{
	putchar('\t');
	for (; *text; text++)
		putchar(strchr("\t\r\n", *text) ? ' ' : *text);
}

static void print_answer(void *context, size_t index, const struct symbol_line *lines, size_t count)
{
	(void)context;
	printf("%zu", index);
	for (size_t i = 0; i < count; i++) {
		print_text(lines[i].function);
		print_text(lines[i].system_name);
		print_text(lines[i].file);
		printf("\t%u\t%u", lines[i].line, lines[i].start_line);
	}
	putchar('\n');
}

static void resolve(struct symbolizer *symbolizer, char *rest)
{
	struct module *module = take_module(&rest);
	uint64_t *addresses = NULL;
	size_t count = 0, capacity = 0;

	while (rest) {
		addresses = memory_reserve(addresses, &capacity, count + 1, sizeof *addresses);
		addresses[count++] = take_number(&rest);
	}
	symbolizer_resolve(symbolizer, module, addresses, count, print_answer, NULL);
	free(addresses);
}

static void run_command(struct symbolizer *symbolizer, char *rest)
{
	const char *command = take_field(&rest);

	if (strcmp(command, "module") == 0) {
		add_module(rest);
	} else if (strcmp(command, "reach") == 0) {
		struct module *module = take_module(&rest);
		/* No O_CLOEXEC, so that tests can check that the worker closes what it inherits.
		 */
		module->fd = open(take_field(&rest), O_RDONLY);
		if (module->fd < 0)
			fail("can't open the file");
	} else if (strcmp(command, "resolve") == 0) {
		resolve(symbolizer, rest);
	} else if (strcmp(command, "timeouts") == 0) {
		uint32_t answer_ms = take_number(&rest);
		symbol_service_set_timeouts(service, answer_ms, take_number(&rest));
	} else if (strcmp(command, "deadline") == 0) {
		symbolizer_set_deadline(symbolizer,
					clock_ns(CLOCK_MONOTONIC) + take_number(&rest) * NS_PER_MS);
	} else if (strcmp(command, "bytes") == 0) {
		printf("%zu\n", symbol_service_cache_bytes(service));
	} else {
		fail("unknown command");
	}
}

int main(int argc, char **argv)
{
	symbolizer_worker_entry(argc, argv);
	if (argc < 2)
		fail("usage: symbols-driver CACHE_BYTES [DEBUG_PATH]...");

	struct settings settings = {
		.symbol_cache_bytes = strtoull(argv[1], NULL, 0),
		.debug_path = {argv + 2, argc - 2},
	};
	service = symbol_service_new(&settings);
	struct symbolizer *symbolizers[] = {symbolizer_new(service), symbolizer_new(service)};
	size_t in_use = 1;
	char *line = NULL;
	size_t capacity = 0;

	while (getline(&line, &capacity, stdin) > 0) {
		line[strcspn(line, "\n")] = '\0';
		if (strcmp(line, "switch") == 0)
			in_use = !in_use;
		else
			run_command(symbolizers[in_use], line);
		puts(".");
		fflush(stdout);
	}
	free(line);
	symbolizer_free(symbolizers[0]);
	symbolizer_free(symbolizers[1]);
	symbol_service_free(service);
	for (size_t i = 0; i < module_count; i++)
		module_release(modules[i]);
	free(modules);
	return EXIT_SUCCESS;
}
