/* Decides what is answered from the cache, what the worker is asked, and what follows a failure. */
#include "exporter/symbolize/symbolizer.h"
#include "exporter/base/hash_table.h"
#include "exporter/base/log.h"
#include "exporter/symbolize/answer_cache.h"
#include "exporter/symbolize/cache_share.h"
#include "exporter/symbolize/downloads.h"
#include "exporter/symbolize/interpreter_names.h"
#include "exporter/symbolize/lookup.h"
#include "exporter/symbolize/perf_map.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

enum {
	MAX_KNOWN_FILES = 4096,
	DEFAULT_ANSWER_MS = 10000,
	DEFAULT_IDLE_MS = 30000, /* longer than a window: opening a debug file costs much CPU */
};

/* Copies of one build may differ in what was stripped from them, and in the debug files that lie
 * beside them. Each has its own answers, so that it doesn't matter which was met first. */
struct file_key {
	struct build_id build_id;
	bool in_reach; /* answers made without the file are kept apart */
	bool is_confined;
	uint64_t path_hash, size;
	uint64_t device, inode, changed_ns; /* only without a build id to be trusted */
};

struct known_file {
	UT_hash_handle hh;
	struct cds_list_head by_use;
	struct file_key key;
	uint64_t edition; /* a new one leaves the cached answers to age out */
	enum lookup_depth depth;
	struct build_id missing;
	char *downloads[MODULE_MAX_DOWNLOADS];
	size_t download_count;
};

struct symbol_service {
	uint64_t cache_bytes;
	struct setting_list debug_path;
	uint32_t answer_ms, idle_ms;
	struct symbolizer *newest;
};

struct symbolizer {
	struct symbol_service *service;
	_Atomic uint64_t deadline_ns;
	symbol_resolver *delegate;
	void *delegate_context;
	struct cache_share share; /* of `answers` and `perf_maps` together */
	uint64_t last_edition;
	bool start_failure_logged;
	struct known_file *files;
	struct cds_list_head files_by_use; /* least recently used first */
	struct answer_cache answers;
	struct perf_maps perf_maps;
	struct downloads downloads;
	struct lookup lookup;
	struct lookup_request request;
};

struct question {
	uint64_t address;
	size_t index;
};

/* One call's addresses that the cache did not hold. Those with an answer come first. */
struct job {
	const struct module *module;
	int fd;
	struct known_file *file;
	struct question *questions;
	size_t count;
	size_t answered;
	symbol_callback *callback;
	void *context;
};

static void trim_cache(struct symbolizer *symbolizer)
{
	size_t max_bytes = cache_share_bytes(&symbolizer->share);

	perf_maps_set_limit(&symbolizer->perf_maps, max_bytes / 2);
	answer_cache_trim(&symbolizer->answers, max_bytes - symbolizer->perf_maps.bytes);
}

static void shrink_to_share(struct cache_share *share)
{
	trim_cache(caa_container_of(share, struct symbolizer, share));
}

struct symbol_service *symbol_service_new(const struct settings *settings)
{
	struct symbol_service *service = memory_zeroed(1, sizeof *service);
	struct setting_list *debug_path = &service->debug_path;

	service->cache_bytes = settings->symbol_cache_bytes;
	symbol_service_set_timeouts(service, DEFAULT_ANSWER_MS, DEFAULT_IDLE_MS);
	debug_path->count = settings->debug_path.count;
	debug_path->items = memory_zeroed(debug_path->count, sizeof *debug_path->items);
	for (size_t i = 0; i < debug_path->count; i++)
		debug_path->items[i] = memory_copy_string(settings->debug_path.items[i]);
	return service;
}

void symbol_service_free(struct symbol_service *service)
{
	if (!service)
		return;
	for (size_t i = 0; i < service->debug_path.count; i++)
		free(service->debug_path.items[i]);
	free(service->debug_path.items);
	free(service);
}

struct symbolizer *symbolizer_new(struct symbol_service *service)
{
	struct symbolizer *symbolizer = memory_zeroed(1, sizeof *symbolizer);

	symbolizer->service = service;
	atomic_init(&symbolizer->deadline_ns, UINT64_MAX);
	cache_share_init(&symbolizer->share, service ? service->cache_bytes : 0, shrink_to_share);
	CDS_INIT_LIST_HEAD(&symbolizer->files_by_use);
	answer_cache_init(&symbolizer->answers);
	perf_maps_init(&symbolizer->perf_maps);
	downloads_init(&symbolizer->downloads, &symbolizer->deadline_ns);
	symbolizer->lookup.deadline_ns = &symbolizer->deadline_ns;
	if (service) {
		symbolizer->lookup.debug_path = service->debug_path;
		service->newest = symbolizer;
	}
	return symbolizer;
}

static void resolve_from_ring(void *own_context, struct module *module, const uint64_t *addresses,
			      size_t count, symbol_callback *callback, void *context)
{
	struct symbolizer *symbolizer = own_context;

	if (module->kind != MODULE_KIND_INTERPRETED) {
		for (size_t i = 0; i < count; i++)
			callback(context, i, NULL, 0);
		return;
	}
	interpreter_names_resolve(&symbolizer->answers, module, false, addresses, count, callback,
				  context);
	answer_cache_trim(&symbolizer->answers, 0);
}

struct symbolizer *symbolizer_new_for_rings(void)
{
	struct symbolizer *symbolizer = symbolizer_new_custom(resolve_from_ring, NULL);

	symbolizer->delegate_context = symbolizer;
	return symbolizer;
}

static void forget_files(struct symbolizer *symbolizer, size_t keep)
{
	struct known_file *file, *next;

	cds_list_for_each_entry_safe (file, next, &symbolizer->files_by_use, by_use) {
		if (HASH_COUNT(symbolizer->files) <= keep)
			break;
		HASH_DEL(symbolizer->files, file);
		cds_list_del(&file->by_use);
		for (size_t i = 0; i < file->download_count; i++)
			free(file->downloads[i]);
		free(file);
	}
}

void symbolizer_free(struct symbolizer *symbolizer)
{
	if (!symbolizer)
		return;
	cache_share_fini(&symbolizer->share);
	child_stop(&symbolizer->lookup.worker);
	downloads_fini(&symbolizer->downloads);
	perf_maps_fini(&symbolizer->perf_maps);
	answer_cache_fini(&symbolizer->answers);
	forget_files(symbolizer, 0);
	free(symbolizer);
}

struct symbolizer *symbolizer_new_custom(symbol_resolver *resolver, void *own_context)
{
	struct symbolizer *symbolizer = symbolizer_new(NULL);

	symbolizer->delegate = resolver;
	symbolizer->delegate_context = own_context;
	return symbolizer;
}

void symbolizer_set_deadline(struct symbolizer *symbolizer, uint64_t deadline_ns)
{
	/* Relaxed: the deadline guards no other data. */
	atomic_store_explicit(&symbolizer->deadline_ns, deadline_ns, memory_order_relaxed);
}

static bool past_deadline(const struct symbolizer *symbolizer)
{
	return clock_ns(CLOCK_MONOTONIC) >=
	       atomic_load_explicit(&symbolizer->deadline_ns, memory_order_relaxed);
}

void symbol_service_set_timeouts(struct symbol_service *service, uint32_t answer_ms,
				 uint32_t idle_ms)
{
	service->answer_ms = answer_ms;
	service->idle_ms = idle_ms;
}

size_t symbol_service_cache_bytes(struct symbol_service *service)
{
	return service->newest->answers.bytes + service->newest->perf_maps.bytes;
}

/* False when nothing identifies the module, so that nothing can be known about it. */
static bool make_key(const struct module *module, int fd, struct file_key *key)
{
	size_t id_bytes = module->entry.build_id_bytes;
	struct stat status;

	memset(key, 0, sizeof *key); /* the padding is hashed too */
	key->build_id.size = id_bytes < MODULE_BUILD_ID_BYTES ? id_bytes : MODULE_BUILD_ID_BYTES;
	memcpy(key->build_id.bytes, module->entry.build_id, key->build_id.size);
	key->in_reach = fd >= 0;
	key->is_confined = module->is_confined;
	key->path_hash = XXH3_64bits(module->path, strlen(module->path));
	if (fd < 0)
		return id_bytes > 0;
	if (fstat(fd, &status) < 0)
		return false;
	key->size = status.st_size;
	if (id_bytes && !module->is_confined)
		return true;
	key->device = status.st_dev;
	key->inode = status.st_ino;
	key->changed_ns = status.st_mtim.tv_sec * NS_PER_SECOND + status.st_mtim.tv_nsec;
	return true;
}

static struct known_file *use_file(struct symbolizer *symbolizer, const struct file_key *key)
{
	struct known_file *file;

	HASH_FIND(hh, symbolizer->files, key, sizeof *key, file);
	if (file) {
		cds_list_del(&file->by_use);
	} else {
		forget_files(symbolizer, MAX_KNOWN_FILES - 1);
		file = memory_zeroed(1, sizeof *file);
		memcpy(&file->key, key, sizeof *key);
		file->edition = ++symbolizer->last_edition;
		HASH_ADD(hh, symbolizer->files, key, sizeof file->key, file);
	}
	cds_list_add_tail(&file->by_use, &symbolizer->files_by_use);
	return file;
}

/* True when the debug file that was missing has arrived, so that answers will now be better. */
static bool take_download(struct symbolizer *symbolizer, struct known_file *file)
{
	/* A server may hold what the host may not see. */
	if (file->key.is_confined || file->download_count == MODULE_MAX_DOWNLOADS ||
	    file->depth != LOOKUP_EVERYTHING)
		return false;

	char *path = downloads_fetch(&symbolizer->downloads, &file->missing);
	if (!path)
		return false;
	file->downloads[file->download_count++] = path;
	file->missing = (struct build_id){0};
	file->edition = ++symbolizer->last_edition;
	return true;
}

static int compare_questions(const void *left, const void *right)
{
	const struct question *a = left, *b = right;

	return (a->address > b->address) - (a->address < b->address);
}

/* Returns where the questions that it covers end. */
static size_t fill_request(struct symbolizer *symbolizer, const struct job *job)
{
	struct lookup_request *request = &symbolizer->request;
	const struct known_file *file = job->file;

	request->edition = file->edition;
	request->kept_bytes = cache_share_bytes(&symbolizer->share);
	request->kind = job->module->kind;
	request->depth = file->depth;
	request->idle_ms = symbolizer->service->idle_ms;
	request->is_confined = file->key.is_confined;
	request->build_id = file->key.build_id;
	snprintf(request->path, sizeof request->path, "%s", job->module->path);
	for (size_t i = 0; i < MODULE_MAX_DOWNLOADS; i++)
		snprintf(request->downloads[i], sizeof request->downloads[i], "%s",
			 i < file->download_count ? file->downloads[i] : "");

	uint32_t count = 0;
	size_t end = job->answered;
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

/* False if no open question before `end` has the address. */
static bool hand_out(struct job *job, size_t end, uint64_t address, const struct symbol_line *lines,
		     size_t line_count)
{
	size_t answered_before = job->answered;

	for (size_t i = job->answered; i < end; i++) {
		struct question question = job->questions[i];

		if (question.address != address)
			continue;
		job->questions[i] = job->questions[job->answered];
		job->questions[job->answered++] = question;
		job->callback(job->context, question.index, lines, line_count);
	}
	return job->answered > answered_before;
}

/* Makes one request of the worker. Fails as lookup_begin does. */
static int ask_worker(struct symbolizer *symbolizer, struct job *job)
{
	const struct lookup_request *request = &symbolizer->request;
	struct lookup *lookup = &symbolizer->lookup;
	struct lookup_status status;

	lookup->answer_ms = symbolizer->service->answer_ms;
	size_t end = fill_request(symbolizer, job);
	int result = lookup_begin(lookup, request, job->fd, &status);
	if (result < 0)
		return result;
	job->file->missing = status.missing;
	bool outdated = take_download(symbolizer, job->file);

	for (uint32_t i = 0; i < request->address_count; i++) {
		uint64_t address;
		size_t line_count;

		result = lookup_next(lookup, &address, &line_count);
		if (result < 0)
			return result;
		if (outdated)
			continue;
		if (!hand_out(job, end, address, lookup->lines, line_count)) {
			child_stop(&lookup->worker);
			return -EPIPE;
		}
		answer_cache_add(&symbolizer->answers, request->edition, address, lookup->lines,
				 line_count);
		trim_cache(symbolizer);
	}
	return 0;
}

static void answer_by_worker(struct symbolizer *symbolizer, struct job *job)
{
	struct known_file *file = job->file;
	enum lookup_depth depth_before = file->depth;
	const char *failure = NULL;
	bool crashed_before = false;

	while (job->answered < job->count && file->depth != LOOKUP_NOTHING &&
	       !past_deadline(symbolizer)) {
		int result = ask_worker(symbolizer, job);

		if (result == -EPIPE && !crashed_before) {
			/* Another module, or a kill from outside, may be to blame for one crash. */
			crashed_before = true;
		} else if (result == -EPIPE || result == -ETIMEDOUT) {
			failure = result == -EPIPE ? "crashed" : "took too long";
			file->depth++;
		} else if (result < 0) {
			if (result != -ECANCELED && !symbolizer->start_failure_logged)
				log_message(LOG_ERROR,
					    "functions go unnamed: can't start the symbol worker "
					    "from /proc/self/exe: %s",
					    strerror(-result));
			symbolizer->start_failure_logged |= result != -ECANCELED;
			break;
		}
	}
	if (file->depth != depth_before)
		log_message(LOG_WARNING, "reading the symbols of %s %s; %s", job->module->path,
			    failure,
			    file->depth == LOOKUP_NOTHING ? "its functions go unnamed"
							  : "using its symbol table alone");
}

static void await_file(const struct symbolizer *symbolizer, const struct module *module)
{
	while (module->fd < 0 && clock_ns(CLOCK_MONOTONIC) < module->awaited_until_ns &&
	       !past_deadline(symbolizer))
		nanosleep(&(struct timespec){.tv_nsec = 2 * NS_PER_MS}, NULL);
}

static void resolve(struct symbolizer *symbolizer, struct module *module, const uint64_t *addresses,
		    size_t count, symbol_callback *callback, void *context)
{
	if (child_has_news(&symbolizer->lookup.worker))
		child_stop(&symbolizer->lookup.worker); /* it left, being idle */
	downloads_advance(&symbolizer->downloads);
	await_file(symbolizer, module);
	if (module->kind == MODULE_KIND_JIT)
		perf_maps_resolve(&symbolizer->perf_maps, module, addresses, count, callback,
				  context);
	if (module->kind == MODULE_KIND_INTERPRETED)
		interpreter_names_resolve(&symbolizer->answers, module, !past_deadline(symbolizer),
					  addresses, count, callback, context);
	if (module_is_generated(module))
		return;

	struct job job = {
		.module = module,
		.fd = atomic_load(&module->fd),
		.callback = callback,
		.context = context,
	};
	struct file_key key;
	if (!make_key(module, job.fd, &key)) {
		for (size_t i = 0; i < count; i++)
			callback(context, i, NULL, 0);
		return;
	}
	job.file = use_file(symbolizer, &key);
	take_download(symbolizer, job.file);

	job.questions = memory_resize(NULL, count, sizeof *job.questions);
	for (size_t i = 0; i < count; i++) {
		size_t line_count;
		const struct symbol_line *lines = answer_cache_find(
			&symbolizer->answers, job.file->edition, addresses[i], &line_count);
		if (lines)
			callback(context, i, lines, line_count);
		else
			job.questions[job.count++] = (struct question){addresses[i], i};
	}
	answer_by_worker(symbolizer, &job);
	for (size_t i = job.answered; i < job.count; i++)
		callback(context, job.questions[i].index, NULL, 0);
	free(job.questions);
}

void symbolizer_resolve(struct symbolizer *symbolizer, struct module *module,
			const uint64_t *addresses, size_t count, symbol_callback *callback,
			void *context)
{
	if (symbolizer->delegate) {
		symbolizer->delegate(symbolizer->delegate_context, module, addresses, count,
				     callback, context);
		return;
	}
	cache_share_enter(&symbolizer->share);
	resolve(symbolizer, module, addresses, count, callback, context);
	cache_share_leave(&symbolizer->share);
}

void symbol_service_warm_up(struct symbol_service *service)
{
	lookup_start_worker(&service->newest->lookup);
}
