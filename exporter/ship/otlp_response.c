#include "exporter/ship/otlp_response.h"
#include "exporter/base/memory.h"
#include "proto/otlp.pb-c.h"

static char *copy_message(const char *text)
{
	return *text ? memory_copy_string(text) : NULL;
}

static struct otlp_response read_success(const void *body, size_t size)
{
	Otlp__Response *response = otlp__response__unpack(NULL, size, body);
	struct otlp_response result = {0};

	if (!response)
		return result;
	if (response->partial_success)
		result = (struct otlp_response){
			.is_standard = true,
			.is_rejected = response->partial_success->rejected_profiles > 0,
			.message = copy_message(response->partial_success->message),
		};
	otlp__response__free_unpacked(response, NULL);
	return result;
}

static struct otlp_response read_failure(const void *body, size_t size)
{
	Otlp__Status *status = otlp__status__unpack(NULL, size, body);
	struct otlp_response result = {0};

	if (!status)
		return result;
	/* Plain text may happen to decode, as fields that a Status does not have. */
	if (status->base.n_unknown_fields == 0 && (status->code || *status->message))
		result = (struct otlp_response){.is_standard = true,
						.message = copy_message(status->message)};
	otlp__status__free_unpacked(status, NULL);
	return result;
}

struct otlp_response otlp_response_read(bool is_success, const void *body, size_t size)
{
	return is_success ? read_success(body, size) : read_failure(body, size);
}
