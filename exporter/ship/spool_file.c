#include "exporter/ship/spool_file.h"
#include "exporter/base/file.h"
#include "exporter/base/memory.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <xxhash.h>

#define MAGIC "RPSPOOL"
#define VERSION 1
#define MAX_REQUESTS (1U << 20)
#define MAX_BODY_BYTES (16U << 20)
#define MAX_CHECKPOINT_BYTES (1U << 30)
/* Any other value means "waiting", so damage to a mark can only cause a resend. */
#define MARK_DONE 0xd5
#define TENANT_HEADER "X-Scope-OrgID"

struct index_entry {
	uint64_t time_ns;
	uint64_t weight;
	uint32_t body_bytes;
	uint32_t type; /* any value is valid: a body is sent as it is, whatever its type */
	uint64_t body_hash;
};

_Static_assert(sizeof(struct spool_header) == 320, "format");
_Static_assert(offsetof(struct spool_header, destination) == 48, "format");
_Static_assert(sizeof(struct index_entry) == 32, "format");

static void append_text(struct buffer *buffer, const char *text)
{
	buffer_append(buffer, text ? text : "", text ? strlen(text) + 1 : 1);
}

void spool_destination_init(struct spool_destination *destination, const struct settings *settings)
{
	const char *protocol = settings->protocol == PROTOCOL_OTLP ? "otlp" : "pyroscope";
	const char *tenant = settings->tenant;
	AUTO(buffer) identity = {0};
	AUTO(buffer) credentials = {0};

	append_text(&credentials, settings->auth_token);
	for (size_t i = 0; i < settings->headers.count; i++) {
		const struct setting_pair *header = &settings->headers.items[i];

		if (strcasecmp(header->key, TENANT_HEADER) != 0)
			append_text(&credentials, header->value);
		else if (!tenant)
			tenant = header->value;
	}
	append_text(&identity, protocol);
	append_text(&identity, settings->server);
	append_text(&identity, tenant);
	append_text(&identity, settings->auth_user);
	if (settings->protocol == PROTOCOL_OTLP && settings->otlp_path)
		append_text(&identity, settings->otlp_path);
	*destination = (struct spool_destination){
		.hash = XXH64(identity.bytes, identity.size, 0),
		.credentials = (uint16_t)XXH64(credentials.bytes, credentials.size, 0),
		.protocol = settings->protocol,
	};
	/* A tenant that was given as a header is left out, because a header's value may be a
	 * secret. */
	snprintf(destination->text, sizeof destination->text, "%.160s (%s%s%.64s)",
		 settings->server, protocol, settings->tenant ? ", tenant " : "",
		 settings->tenant ? settings->tenant : "");
}

static uint64_t marks_off(size_t count)
{
	return sizeof(struct spool_header) + count * sizeof(struct index_entry);
}

/* `front` is a header and its index. */
static uint64_t hash_header_and_index(const uint8_t *front, size_t count)
{
	size_t from = offsetof(struct spool_header, request_count);

	return XXH64(front + from, marks_off(count) - from, 0);
}

static struct index_entry *index_of(struct spool_header *header)
{
	return (struct index_entry *)(header + 1);
}

int spool_file_write(int fd, const struct spool_destination *destination, uint64_t folder_id,
		     const struct buffer *checkpoint, struct batch *batch)
{
	size_t front_bytes = marks_off(batch->count) + batch->count;
	uint64_t offset = front_bytes;
	int result = 0;

	if (batch->count > MAX_REQUESTS || checkpoint->size > MAX_CHECKPOINT_BYTES)
		return -EFBIG;

	AUTO_FREE struct spool_header *header = memory_zeroed(1, front_bytes);
	*header = (struct spool_header){
		.magic = MAGIC,
		.version = VERSION,
		.request_count = (uint32_t)batch->count,
		.checkpoint_bytes = (uint32_t)checkpoint->size,
		.checkpoint_hash = XXH64(checkpoint->bytes, checkpoint->size, 0),
		.folder_id = folder_id,
		.destination = *destination,
	};
	for (size_t i = 0; i < batch->count && result == 0; i++) {
		struct batch_item *item = &batch->items[i];

		item->body_off = offset;
		item->body_hash = XXH64(item->request->body, item->body_bytes, 0);
		index_of(header)[i] = (struct index_entry){item->time_ns, item->weight,
							   (uint32_t)item->body_bytes, item->type,
							   item->body_hash};
		result = whole_write(fd, item->request->body, item->body_bytes, offset);
		offset += item->body_bytes;
	}
	batch->file_bytes = offset;
	header->hash = hash_header_and_index((const uint8_t *)header, batch->count);
	if (result == 0)
		result = whole_write(fd, checkpoint->bytes, checkpoint->size, offset);
	if (result == 0)
		result = whole_write(fd, header, front_bytes, 0);
	return result;
}

static int read_index(struct spool_header *front, struct batch *batch)
{
	size_t count = front->request_count;
	const uint8_t *marks = (const uint8_t *)front + marks_off(count);

	batch->count = batch->capacity = count;
	batch->items = memory_zeroed(count, sizeof *batch->items);
	batch->file_bytes = marks_off(count) + count;
	for (size_t i = 0; i < count; i++) {
		const struct index_entry *entry = &index_of(front)[i];

		if (entry->body_bytes > MAX_BODY_BYTES)
			return -EBADMSG;
		batch->items[i] = (struct batch_item){
			.time_ns = entry->time_ns,
			.weight = entry->weight,
			.type = entry->type,
			.body_bytes = entry->body_bytes,
			.body_off = batch->file_bytes,
			.body_hash = entry->body_hash,
			.is_done = marks[i] == MARK_DONE,
		};
		batch->file_bytes += entry->body_bytes;
		if (batch->items[i].is_done && batch->first_waiting == i)
			batch->first_waiting++;
	}
	return 0;
}

int spool_file_read(int fd, struct spool_header *header, struct batch **out)
{
	int result = whole_read(fd, header, sizeof *header, 0);

	if (result < 0)
		return result;
	if (memcmp(header->magic, MAGIC, sizeof header->magic) != 0 || header->version == 0)
		return -EBADMSG;
	if (header->version > VERSION)
		return -EPROTONOSUPPORT;

	size_t count = header->request_count;
	if (header->reserved || count == 0 || count > MAX_REQUESTS ||
	    header->checkpoint_bytes > MAX_CHECKPOINT_BYTES)
		return -EBADMSG;

	struct spool_header *front = memory_zeroed(1, marks_off(count) + count);
	struct batch *batch = batch_new();
	*front = *header;
	result = whole_read(fd, front + 1, marks_off(count) + count - sizeof *front, sizeof *front);
	if (result == 0)
		result = header->hash == hash_header_and_index((const uint8_t *)front, count)
				 ? read_index(front, batch)
				 : -EBADMSG;
	header->destination.text[sizeof header->destination.text - 1] = '\0';
	free(front);
	if (result < 0)
		batch_free(batch);
	else
		*out = batch;
	return result;
}

int spool_file_read_body(int fd, struct batch *batch, size_t index)
{
	struct batch_item *item = &batch->items[index];
	struct request *request = memory_zeroed(1, sizeof *request + item->body_bytes);
	int result = whole_read(fd, request->body, item->body_bytes, item->body_off);

	if (result == 0 && XXH64(request->body, item->body_bytes, 0) != item->body_hash)
		result = -EBADMSG;
	if (result < 0) {
		free(request);
		return result;
	}
	request->time_ns = item->time_ns;
	request->weight = item->weight;
	request->type = item->type;
	request->body_bytes = item->body_bytes;
	item->request = request;
	return 0;
}

int spool_file_read_checkpoint(int fd, const struct spool_header *header, const struct batch *batch,
			       struct buffer *out)
{
	size_t size = header->checkpoint_bytes;
	uint8_t last;

	if (size == 0 || whole_read(fd, &last, 1, batch->file_bytes + size - 1) < 0)
		return -EBADMSG;

	uint8_t *bytes = buffer_extend(out, size);
	int result = whole_read(fd, bytes, size, batch->file_bytes);
	return result == 0 && XXH64(bytes, size, 0) != header->checkpoint_hash ? -EBADMSG : result;
}

int spool_file_mark_done(int fd, const struct batch *batch, size_t index)
{
	return whole_write(fd, &(uint8_t){MARK_DONE}, 1, marks_off(batch->count) + index);
}
