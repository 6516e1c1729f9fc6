/* Which failures are retried and when, and the redaction of secrets from messages. */
#include "exporter/ship/schedule.h"
#include "exporter/ship/secrets.h"
#include "shm/base/clock.h"

#include <criterion/criterion.h>

#define NOW (1000 * NS_PER_SECOND)

Test(retry, only_what_can_succeed_later_is_tried_again)
{
	for (long status = 0; status < 600; status = status ? status + 1 : 200) {
		unsigned internal_errors = 0;
		struct http_result result = {.status = status};
		int attempts = 1;

		while (attempts < 100 && retry_is_worthwhile(&result, &internal_errors))
			attempts++;

		bool passes = status == 0 || status == 429 || (status >= 502 && status <= 504);
		cr_assert_eq(attempts, passes ? 100 : status == 500 ? 4 : 1, "status %ld", status);
	}
}

Test(retry, the_delay_doubles_up_to_a_cap_and_is_spread_over_its_upper_half)
{
	struct retry least = {0};
	struct retry most = {0};
	uint64_t delay_ms = RETRY_FIRST_DELAY_MS;

	for (int i = 0; i < 100; i++) {
		retry_back_off(&least, 0, NOW, 0);
		retry_back_off(&most, 0, NOW, (uint32_t)delay_ms / 2);
		cr_assert_eq(retry_due_ns(&least), NOW + delay_ms / 2 * NS_PER_MS);
		cr_assert_eq(retry_due_ns(&most), NOW + delay_ms * NS_PER_MS);
		delay_ms = delay_ms * 2 < RETRY_MAX_DELAY_MS ? delay_ms * 2 : RETRY_MAX_DELAY_MS;
	}
}

Test(retry, hurrying_ends_the_back_off_but_not_the_pause_that_the_server_asked_for)
{
	struct retry retry = {0};
	struct http_result busy = {.status = 429, .retry_after_ns = 5 * NS_PER_SECOND};

	retry_back_off(&retry, busy.retry_after_ns, NOW, 0);
	cr_assert_gt(retry_due_ns(&retry), NOW + busy.retry_after_ns);
	retry_reset_back_off(&retry);
	cr_assert_eq(retry_due_ns(&retry), NOW + busy.retry_after_ns);
}

Test(secrets, every_form_of_every_credential_is_redacted)
{
	struct setting_pair header = {"X-Key", "Token header-key"};
	struct settings settings = {
		.auth_user = "ann",
		.auth_password = "hunter2",
		.auth_token = "2-overlaps",
		.headers = {&header, 1},
		.proxy = "http://bob:p%40ss@127.0.0.1:1",
	};
	char text[] = "ann hunter2-overlaps, Basic YW5uOmh1bnRlcjI=, header-key, p@ss, "
		      "'http://bob:p%40ss@127.0.0.1:1'";
	struct secrets secrets;
	struct libcurl curl;

	cr_assert_eq(libcurl_load(&curl), 0);
	secrets_init(&secrets, &settings, &curl);
	secrets_hide(&secrets, text);
	cr_assert_str_eq(text, "ann ***, Basic ***=, ***, ***, '***'");
	secrets_fini(&secrets);
}
