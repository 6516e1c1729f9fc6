#include "exporter/ship/otlp_answer.h"
#include "exporter/base/memory.h"
#include "proto/otlp.pb-c.h"

static char *copy_message(const char *text)
{
	return *text ? memory_copy_string(text) : NULL;
}

static struct otlp_answer read_success(const void *body, size_t size)
{
	Otlp__Response *response = otlp__response__unpack(NULL, size, body);
	struct otlp_answer answer = {0};

	if (!response)
		return answer;
	if (response->partial_success)
		answer = (struct otlp_answer){
			.is_standard = true,
			.is_rejected = response->partial_success->rejected_profiles > 0,
			.message = copy_message(response->partial_success->message),
		};
	otlp__response__free_unpacked(response, NULL);
	return answer;
}

static struct otlp_answer read_failure(const void *body, size_t size)
{
	Otlp__Status *status = otlp__status__unpack(NULL, size, body);
	struct otlp_answer answer = {0};

	if (!status)
		return answer;
	/* Plain text may happen to decode, as fields that a Status does not have. */
	if (status->base.n_unknown_fields == 0 && (status->code || *status->message))
		answer = (struct otlp_answer){.is_standard = true,
					      .message = copy_message(status->message)};
	otlp__status__free_unpacked(status, NULL);
	return answer;
}

struct otlp_answer otlp_answer_read(bool is_success, const void *body, size_t size)
{
	return is_success ? read_success(body, size) : read_failure(body, size);
}
