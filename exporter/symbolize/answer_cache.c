#include "exporter/symbolize/answer_cache.h"
#include "exporter/base/cleanup.h"
#include "exporter/base/hash_table.h"

#include <pthread.h>
#include <urcu/list.h>

/* What malloc and a hash table's buckets add to each item. */
enum {
	ITEM_OVERHEAD_BYTES = 24
};

struct cached_string {
	UT_hash_handle hh;
	size_t references;
	char text[];
};

struct answer_key {
	uint64_t scope;
	uint64_t address;
};

struct cached_answer {
	UT_hash_handle hh;
	struct cds_list_head by_use;
	struct answer_key key;
	uint32_t users;
	uint32_t line_count;
	struct symbol_line lines[];
};

struct answer_cache {
	pthread_mutex_t lock;
	struct cached_answer *answers;
	struct cached_string *strings;
	struct cds_list_head by_use; /* least recently used first */
	size_t bytes;
};

static size_t string_bytes(size_t length)
{
	return sizeof(struct cached_string) + length + 1;
}

static size_t answer_bytes(size_t line_count)
{
	return sizeof(struct cached_answer) + line_count * sizeof(struct symbol_line);
}

static const char *string_retain(struct answer_cache *cache, const char *text)
{
	size_t length = strlen(text);
	struct cached_string *string;

	HASH_FIND(hh, cache->strings, text, length, string);
	if (!string) {
		string = memory_zeroed(1, string_bytes(length));
		memcpy(string->text, text, length + 1);
		HASH_ADD_KEYPTR(hh, cache->strings, string->text, length, string);
		cache->bytes += string_bytes(length) + ITEM_OVERHEAD_BYTES;
	}
	string->references++;
	return string->text;
}

static void string_release(struct answer_cache *cache, const char *text)
{
	struct cached_string *string = caa_container_of(text, struct cached_string, text[0]);

	if (--string->references > 0 || !cache->strings)
		return;
	cache->bytes -= string_bytes(string->hh.keylen) + ITEM_OVERHEAD_BYTES;
	HASH_DEL(cache->strings, string);
	free(string);
}

struct answer_cache *answer_cache_new(void)
{
	struct answer_cache *cache = memory_zeroed(1, sizeof *cache);

	pthread_mutex_init(&cache->lock, NULL);
	CDS_INIT_LIST_HEAD(&cache->by_use);
	return cache;
}

void answer_cache_free(struct answer_cache *cache)
{
	if (!cache)
		return;
	answer_cache_trim(cache, 0);
	pthread_mutex_destroy(&cache->lock);
	free(cache);
}

static struct cached_answer *find_answer(const struct answer_cache *cache, struct answer_key key)
{
	struct cached_answer *answer;

	HASH_FIND(hh, cache->answers, &key, sizeof key, answer);
	return answer;
}

const struct symbol_line *answer_cache_acquire(struct answer_cache *cache, uint64_t scope,
					       uint64_t address, size_t *line_count)
{
	AUTO_LOCK(&cache->lock);

	struct cached_answer *answer = find_answer(cache, (struct answer_key){scope, address});
	if (answer) {
		cds_list_del(&answer->by_use);
		cds_list_add_tail(&answer->by_use, &cache->by_use);
		answer->users++;
		*line_count = answer->line_count;
	}
	return answer ? answer->lines : NULL;
}

void answer_cache_release(struct answer_cache *cache, const struct symbol_line *lines)
{
	AUTO_LOCK(&cache->lock);
	caa_container_of(lines, struct cached_answer, lines[0])->users--;
}

static void insert_answer(struct answer_cache *cache, struct answer_key key,
			  const struct symbol_line *lines, size_t line_count)
{
	struct cached_answer *answer = memory_zeroed(1, answer_bytes(line_count));

	answer->key = key;
	answer->line_count = (uint32_t)line_count;
	for (size_t i = 0; i < line_count; i++) {
		answer->lines[i] = lines[i];
		answer->lines[i].function = string_retain(cache, lines[i].function);
		answer->lines[i].system_name = string_retain(cache, lines[i].system_name);
		answer->lines[i].file = string_retain(cache, lines[i].file);
	}
	HASH_ADD(hh, cache->answers, key, sizeof answer->key, answer);
	cds_list_add_tail(&answer->by_use, &cache->by_use);
	cache->bytes += answer_bytes(line_count) + ITEM_OVERHEAD_BYTES;
}

void answer_cache_add(struct answer_cache *cache, uint64_t scope, uint64_t address,
		      const struct symbol_line *lines, size_t line_count)
{
	struct answer_key key = {scope, address};

	AUTO_LOCK(&cache->lock);
	if (!find_answer(cache, key))
		insert_answer(cache, key, lines, line_count);
}

void answer_cache_trim(struct answer_cache *cache, size_t max_bytes)
{
	struct cached_answer *answer, *next;

	AUTO_LOCK(&cache->lock);
	cds_list_for_each_entry_safe (answer, next, &cache->by_use, by_use) {
		if (cache->bytes <= max_bytes || !cache->answers)
			break;
		if (answer->users)
			continue;
		for (size_t i = 0; i < answer->line_count; i++) {
			string_release(cache, answer->lines[i].function);
			string_release(cache, answer->lines[i].system_name);
			string_release(cache, answer->lines[i].file);
		}
		cache->bytes -= answer_bytes(answer->line_count) + ITEM_OVERHEAD_BYTES;
		cds_list_del(&answer->by_use);
		HASH_DEL(cache->answers, answer);
		free(answer);
	}
}

size_t answer_cache_bytes(struct answer_cache *cache)
{
	AUTO_LOCK(&cache->lock);
	return cache->bytes;
}
