/*
 * Puts a symbol service and two of its symbolizers under the control of a test.
 * Usage: symbols-driver CACHE_BYTES [DEBUG_PATH]...
 * Each line of input is a command, with fields split by tabs. Its output ends with a line ".".
 *
 *   module file|vdso|jit BUILD_ID|- PATH   prints the new module's number
 *   reach MODULE FILE                      opens FILE as the module's file
 *   resolve MODULE ADDRESS...              prints INDEX, then five fields a frame, for each address
 *   start MODULE ADDRESS...                resolves on a new thread, with the other symbolizer
 *   join                                   lets that thread end, and prints its answers
 *   timeouts ANSWER_MS IDLE_MS             sets the worker process's timeouts
 *   deadline MS                            sets the deadline to that long from now
 *   switch                                 changes to the other of two symbolizers
 *   bytes                                  prints the size of the cache
 */
#include "exporter/base/memory.h"
#include "exporter/symbolize/symbolizer.h"
#include "shm/base/clock.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct symbol_service *service;
static struct module **modules;
static size_t module_count, module_capacity;
static struct symbolizer *current, *other;

struct call {
	struct symbolizer *symbolizer;
	struct module *module;
	uint64_t *addresses;
	size_t count;
	FILE *out;
};

/* The thread stays until `join`, and so do the worker processes that it started. */
static struct {
	pthread_t thread;
	pthread_barrier_t may_end;
	struct call call;
	char *output;
	size_t output_bytes;
} background;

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

static void print_text(FILE *out, const char *text)
{
	putc('\t', out);
	for (; *text; text++)
		putc(strchr("\t\r\n", *text) ? ' ' : *text, out);
}

static void print_answer(void *out, size_t index, const struct symbol_line *lines, size_t count)
{
	fprintf(out, "%zu", index);
	for (size_t i = 0; i < count; i++) {
		print_text(out, lines[i].function);
		print_text(out, lines[i].system_name);
		print_text(out, lines[i].file);
		fprintf(out, "\t%u\t%u", lines[i].line, lines[i].start_line);
	}
	putc('\n', out);
}

static struct call parse_call(struct symbolizer *symbolizer, char *rest, FILE *out)
{
	struct call call = {.symbolizer = symbolizer, .module = take_module(&rest), .out = out};
	size_t capacity = 0;

	while (rest) {
		call.addresses = memory_reserve(call.addresses, &capacity, call.count + 1,
						sizeof *call.addresses);
		call.addresses[call.count++] = take_number(&rest);
	}
	return call;
}

static void resolve(struct call call)
{
	symbolizer_resolve(call.symbolizer, call.module, call.addresses, call.count, print_answer,
			   call.out);
	free(call.addresses);
}

static void *run_background(void *unused)
{
	resolve(background.call);
	pthread_barrier_wait(&background.may_end);
	return unused;
}

static void start_background(char *rest)
{
	background.call = parse_call(other, rest,
				     open_memstream(&background.output, &background.output_bytes));
	pthread_barrier_init(&background.may_end, NULL, 2);
	if (pthread_create(&background.thread, NULL, run_background, NULL) != 0)
		fail("can't start a thread");
}

static void join_background(void)
{
	pthread_barrier_wait(&background.may_end);
	pthread_join(background.thread, NULL);
	pthread_barrier_destroy(&background.may_end);
	fclose(background.call.out);
	fputs(background.output, stdout);
	free(background.output);
}

static void run_command(char *rest)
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
		resolve(parse_call(current, rest, stdout));
	} else if (strcmp(command, "start") == 0) {
		start_background(rest);
	} else if (strcmp(command, "join") == 0) {
		join_background();
	} else if (strcmp(command, "switch") == 0) {
		struct symbolizer *previous = current;
		current = other;
		other = previous;
	} else if (strcmp(command, "timeouts") == 0) {
		uint32_t answer_ms = take_number(&rest);
		symbol_service_set_timeouts(service, answer_ms, take_number(&rest));
	} else if (strcmp(command, "deadline") == 0) {
		symbolizer_set_deadline(current,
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
	current = symbolizer_new(service);
	other = symbolizer_new(service);

	char *line = NULL;
	size_t capacity = 0;

	while (getline(&line, &capacity, stdin) > 0) {
		line[strcspn(line, "\n")] = '\0';
		run_command(line);
		puts(".");
		fflush(stdout);
	}
	free(line);
	symbolizer_free(current);
	symbolizer_free(other);
	symbol_service_free(service);
	for (size_t i = 0; i < module_count; i++)
		module_release(modules[i]);
	free(modules);
	return EXIT_SUCCESS;
}
