/* Decides what the cache answers, what a worker process is asked, and what follows a failure. */
#include "exporter/symbolize/symbolizer.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/symbolize/interpreter_names.h"
#include "exporter/symbolize/known_files.h"
#include "exporter/symbolize/perf_map.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum {
	DEFAULT_ANSWER_MS = 10000,
	DEFAULT_IDLE_MS = 30000, /* longer than a window: opening a debug file costs much CPU */
};

/* Each part has a lock of its own, which it never holds while it waits for a worker process or a
 * download, or while it runs a caller's callback. The atomics guard no other data. */
struct symbol_service {
	size_t max_bytes; /* of `answers` and `perf_maps` together */
	struct answer_cache *answers;
	struct perf_maps *perf_maps;
	struct known_files *files;
	struct downloads *downloads;
	struct worker_pool *workers;
	_Atomic uint32_t answer_ms, idle_ms;
	_Atomic uint64_t last_client_id;
	atomic_bool start_failure_logged;
};

struct symbolizer {
	symbol_resolver *resolver;
	void *resolver_context;
	_Atomic uint64_t deadline_ns;
	/* The rest is for a client of a service. */
	struct symbol_service *service;
	uint64_t client_id;
	struct download_waiter download_waiter;
	struct lookup_request request;
};

struct question {
	uint64_t address;
	size_t index; /* in the caller's array */
};

/* One call's look-up in an ELF file. */
struct job {
	struct symbolizer *symbolizer;
	const struct module *module;
	int fd;
	struct known_file *file;
	struct question *questions; /* the answered ones come first */
	size_t count;
	size_t answered;
	symbol_callback *callback;
	void *context;
};

struct symbol_service *symbol_service_new(const struct settings *settings)
{
	struct symbol_service *service = memory_zeroed(1, sizeof *service);

	service->max_bytes = settings->symbol_cache_bytes;
	service->answers = answer_cache_new();
	service->perf_maps = perf_maps_new(service->max_bytes / 2);
	service->files = known_files_new();
	service->downloads = downloads_new();
	service->workers = worker_pool_new(&settings->debug_path);
	symbol_service_set_timeouts(service, DEFAULT_ANSWER_MS, DEFAULT_IDLE_MS);
	return service;
}

void symbol_service_free(struct symbol_service *service)
{
	if (!service)
		return;
	worker_pool_free(service->workers);
	downloads_free(service->downloads);
	known_files_free(service->files);
	perf_maps_free(service->perf_maps);
	answer_cache_free(service->answers);
	free(service);
}

void symbol_service_warm_up(struct symbol_service *service)
{
	struct worker_process *process =
		worker_pool_acquire(service->workers, (struct worker_affinity){0}, NULL);

	worker_process_start(process);
	worker_pool_release(service->workers, process);
}

void symbol_service_set_timeouts(struct symbol_service *service, uint32_t answer_ms,
				 uint32_t idle_ms)
{
	service->answer_ms = answer_ms;
	service->idle_ms = idle_ms;
}

size_t symbol_service_cache_bytes(struct symbol_service *service)
{
	return answer_cache_bytes(service->answers) + perf_maps_bytes(service->perf_maps);
}

static void trim_cache(struct symbol_service *service)
{
	answer_cache_trim(service->answers,
			  service->max_bytes - perf_maps_bytes(service->perf_maps));
}

static bool past_deadline(const struct symbolizer *symbolizer)
{
	return clock_ns(CLOCK_MONOTONIC) >=
	       atomic_load_explicit(&symbolizer->deadline_ns, memory_order_relaxed);
}

static void leave_unnamed(size_t count, symbol_callback *callback, void *context)
{
	for (size_t i = 0; i < count; i++)
		callback(context, i, NULL, 0);
}

/* Answers from the symbol table alone are cached apart, so that a client for which the file has
 * never failed does not get them. */
static uint64_t cache_scope(uint64_t version, enum lookup_depth depth)
{
	return version * LOOKUP_NOTHING + depth;
}

static void answer_question(struct job *job, size_t at, const struct symbol_line *lines,
			    size_t line_count)
{
	struct question question = job->questions[at];

	job->questions[at] = job->questions[job->answered];
	job->questions[job->answered++] = question;
	job->callback(job->context, question.index, lines, line_count);
}

/* Uses the most detailed answer that the cache has, down to the request's depth. */
static void answer_from_cache(struct job *job)
{
	const struct lookup_request *request = &job->symbolizer->request;
	struct answer_cache *cache = job->symbolizer->service->answers;

	for (size_t i = job->answered; i < job->count; i++) {
		const struct symbol_line *lines = NULL;
		size_t line_count;

		for (enum lookup_depth depth = LOOKUP_EVERYTHING;
		     !lines && depth <= request->depth && depth < LOOKUP_NOTHING; depth++)
			lines = answer_cache_acquire(cache, cache_scope(request->version, depth),
						     job->questions[i].address, &line_count);
		if (!lines)
			continue;
		answer_question(job, i, lines, line_count);
		answer_cache_release(cache, lines);
	}
}

static int compare_questions(const void *left, const void *right)
{
	const struct question *a = left, *b = right;

	return (a->address > b->address) - (a->address < b->address);
}

/* Adds what known_file_describe has not filled in. Returns the index after the last question that
 * the request covers. */
static size_t complete_request(const struct job *job)
{
	struct symbol_service *service = job->symbolizer->service;
	struct lookup_request *request = &job->symbolizer->request;
	uint32_t count = 0;
	size_t end = job->answered;

	request->max_heap_bytes = service->max_bytes / worker_pool_active_count(service->workers);
	request->idle_ms = service->idle_ms;
	request->kind = job->module->kind;
	snprintf(request->path, sizeof request->path, "%s", job->module->path);

	qsort(job->questions + end, job->count - end, sizeof *job->questions, compare_questions);
	for (; end < job->count; end++) {
		if (count && request->addresses[count - 1] == job->questions[end].address)
			continue;
		if (count == REQUEST_MAX_ADDRESSES)
			break;
		request->addresses[count++] = job->questions[end].address;
	}
	request->address_count = count;
	return end;
}

/* False if no open question before `end` has the answer's address. */
static bool deliver_answer(struct job *job, size_t end, const struct lookup_answer *answer)
{
	size_t answered_before = job->answered;

	for (size_t i = job->answered; i < end; i++)
		if (job->questions[i].address == answer->address)
			answer_question(job, i, answer->lines, answer->line_count);
	return job->answered > answered_before;
}

/* Whether a debug file has been downloaded since the request was described. */
static bool fetch_debug_file(const struct job *job)
{
	struct symbolizer *symbolizer = job->symbolizer;

	return symbolizer->request.depth == LOOKUP_EVERYTHING &&
	       known_file_fetch_missing(job->file, symbolizer->service->downloads,
					&symbolizer->download_waiter) !=
		       symbolizer->request.version;
}

/* Makes one request. Fails as worker_process_request does. */
static int ask_process(struct job *job, struct worker_process *process)
{
	struct symbol_service *service = job->symbolizer->service;
	const struct lookup_request *request = &job->symbolizer->request;
	struct lookup_limits limits = {service->answer_ms, &job->symbolizer->deadline_ns};
	struct lookup_status status;

	size_t end = complete_request(job);
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
	int result = worker_process_request(process, request, job->fd, limits, &status);
	if (result < 0)
		return result;
	known_file_note_opened(job->file, request, &status,
			       (struct worker_affinity){worker_process_pid(process),
							clock_ns(CLOCK_MONOTONIC) - start_ns});

	/* With a new debug file these answers are discarded, and the next request gets better ones.
	 */
	bool is_outdated = fetch_debug_file(job);
	for (uint32_t i = 0; i < request->address_count; i++) {
		struct lookup_answer answer;

		result = worker_process_next_answer(process, &answer);
		if (result < 0)
			return result;
		if (is_outdated)
			continue;
		if (!deliver_answer(job, end, &answer)) {
			worker_process_stop(process);
			return -EPIPE;
		}
		answer_cache_add(service->answers, cache_scope(request->version, request->depth),
				 answer.address, answer.lines, answer.line_count);
		trim_cache(service);
	}
	return 0;
}

static bool should_ask(const struct job *job)
{
	return job->answered < job->count && job->symbolizer->request.depth != LOOKUP_NOTHING &&
	       !past_deadline(job->symbolizer);
}

static int ask_pool(struct job *job, struct worker_affinity affinity)
{
	struct worker_pool *workers = job->symbolizer->service->workers;
	struct worker_process *process =
		worker_pool_acquire(workers, affinity, &job->symbolizer->deadline_ns);

	/* Another client may have asked about the same addresses while we waited for the process.
	 */
	answer_from_cache(job);
	int result = should_ask(job) ? ask_process(job, process) : 0;
	worker_pool_release(workers, process);
	return result;
}

static struct worker_affinity describe_file(const struct job *job)
{
	return known_file_describe(job->file, job->symbolizer->client_id,
				   &job->symbolizer->request);
}

/* Answers as many questions as the file and the deadline allow. */
static void run_job(struct job *job)
{
	struct symbolizer *symbolizer = job->symbolizer;
	const struct lookup_request *request = &symbolizer->request;
	const char *failure = NULL;
	bool crashed_before = false;

	struct worker_affinity affinity = describe_file(job);
	if (fetch_debug_file(job))
		affinity = describe_file(job);
	answer_from_cache(job);
	while (should_ask(job)) {
		int result = ask_pool(job, affinity);

		if (result == -EPIPE && !crashed_before) {
			/* Another module, or a kill from outside, may be to blame for one crash. */
			crashed_before = true;
		} else if (result == -EPIPE || result == -ETIMEDOUT) {
			failure = result == -EPIPE ? "crashed" : "took too long";
			known_file_reduce_depth(job->file, symbolizer->client_id);
		} else if (result < 0) {
			if (result != -ECANCELED &&
			    !atomic_exchange(&symbolizer->service->start_failure_logged, true))
				log_message(LOG_ERROR,
					    "functions go unnamed: can't start the symbol worker "
					    "from /proc/self/exe: %s",
					    strerror(-result));
			break;
		}
		affinity = describe_file(job);
	}
	if (failure)
		log_message(LOG_WARNING, "reading the symbols of %s %s; %s", job->module->path,
			    failure,
			    request->depth == LOOKUP_NOTHING ? "its functions go unnamed"
							     : "using its symbol table alone");
}

static void resolve_in_file(struct symbolizer *symbolizer, const struct module *module,
			    const uint64_t *addresses, size_t count, symbol_callback *callback,
			    void *context)
{
	struct job job = {
		.symbolizer = symbolizer,
		.module = module,
		.fd = atomic_load(&module->fd),
		.count = count,
		.callback = callback,
		.context = context,
	};

	job.file = known_files_acquire(symbolizer->service->files, module, job.fd);
	if (!job.file) {
		leave_unnamed(count, callback, context);
		return;
	}
	job.questions = memory_resize(NULL, count, sizeof *job.questions);
	for (size_t i = 0; i < count; i++)
		job.questions[i] = (struct question){addresses[i], i};
	run_job(&job);
	for (size_t i = job.answered; i < count; i++)
		callback(context, job.questions[i].index, NULL, 0);
	free(job.questions);
	known_file_release(job.file);
}

static void await_descriptor(const struct symbolizer *symbolizer, const struct module *module)
{
	while (module->fd < 0 && clock_ns(CLOCK_MONOTONIC) < module->awaited_until_ns &&
	       !past_deadline(symbolizer))
		nanosleep(&(struct timespec){.tv_nsec = 2 * NS_PER_MS}, NULL);
}

static void resolve_by_service(void *own_context, struct module *module, const uint64_t *addresses,
			       size_t count, symbol_callback *callback, void *context)
{
	struct symbolizer *symbolizer = own_context;
	struct symbol_service *service = symbolizer->service;

	worker_pool_reap(service->workers);
	downloads_advance(service->downloads);
	await_descriptor(symbolizer, module);
	if (module->kind == MODULE_KIND_JIT)
		perf_maps_resolve(service->perf_maps, module, addresses, count, callback, context);
	else if (module->kind == MODULE_KIND_INTERPRETED)
		interpreter_names_resolve(service->answers, module, !past_deadline(symbolizer),
					  addresses, count, callback, context);
	else
		resolve_in_file(symbolizer, module, addresses, count, callback, context);
	trim_cache(service);
}

static void resolve_from_ring(void *unused, struct module *module, const uint64_t *addresses,
			      size_t count, symbol_callback *callback, void *context)
{
	(void)unused;
	if (module->kind != MODULE_KIND_INTERPRETED) {
		leave_unnamed(count, callback, context);
		return;
	}

	struct answer_cache *cache = answer_cache_new();
	interpreter_names_resolve(cache, module, false, addresses, count, callback, context);
	answer_cache_free(cache);
}

struct symbolizer *symbolizer_new_custom(symbol_resolver *resolver, void *own_context)
{
	struct symbolizer *symbolizer = memory_zeroed(1, sizeof *symbolizer);

	symbolizer->resolver = resolver;
	symbolizer->resolver_context = own_context;
	atomic_init(&symbolizer->deadline_ns, UINT64_MAX);
	return symbolizer;
}

struct symbolizer *symbolizer_new_for_rings(void)
{
	return symbolizer_new_custom(resolve_from_ring, NULL);
}

struct symbolizer *symbolizer_new(struct symbol_service *service)
{
	struct symbolizer *symbolizer = symbolizer_new_custom(resolve_by_service, NULL);

	symbolizer->resolver_context = symbolizer;
	symbolizer->service = service;
	symbolizer->client_id = ++service->last_client_id;
	download_waiter_init(&symbolizer->download_waiter, &symbolizer->deadline_ns);
	return symbolizer;
}

void symbolizer_free(struct symbolizer *symbolizer)
{
	free(symbolizer);
}

void symbolizer_resolve(struct symbolizer *symbolizer, struct module *module,
			const uint64_t *addresses, size_t count, symbol_callback *callback,
			void *context)
{
	symbolizer->resolver(symbolizer->resolver_context, module, addresses, count, callback,
			     context);
}

void symbolizer_set_deadline(struct symbolizer *symbolizer, uint64_t deadline_ns)
{
	/* Relaxed: the deadline guards no other data. */
	atomic_store_explicit(&symbolizer->deadline_ns, deadline_ns, memory_order_relaxed);
}
