/* Settings from variables, and back into them. */
#include "shm/settings/table.h"
#include "tests/unit/settings/fixture.h"

#include <errno.h>

TestSuite(environment, .init = set_up, .fini = tear_down);

Test(environment, flags_override_our_variables_which_override_pyroscopes)
{
	setenv("PYROSCOPE_APPLICATION_NAME", "theirs", 1);
	setenv("PYROSCOPE_TENANT_ID", "theirs", 1);
	setenv("PYROSCOPE_SERVER_ADDRESS", "theirs", 1);
	setenv("RINGPROF_APP", "ours", 1);
	setenv("RINGPROF_TENANT", "ours", 1);
	setenv("RINGPROF_SERVER", " \"\" ", 1);
	setenv("RINGPROF_RATE", "", 1);
	setenv("RINGPROF_TAGS", "a=ours,b=ours", 1);
	setenv("PYROSCOPE_HTTP_HEADERS", "{\"A\":\"theirs\"}", 1);
	set("app", "flag");
	set("tag", "a=flag");
	load();
	cr_expect_str_eq(settings.app, "flag");
	cr_expect_str_eq(settings.tenant, "ours");
	cr_expect_str_eq(settings.server, "http://theirs");
	cr_expect_eq(settings.rate_hz, 100);
	cr_expect_str_eq(describe(&settings.tags), "<a|flag><b|ours>");
	cr_expect_str_eq(describe(&settings.headers), "<A|theirs>");
}

Test(environment, ringprof_enabled_0_overrides_a_flag)
{
	setenv("RINGPROF_ENABLED", "0", 1);
	set("enabled", "on");
	load();
	cr_expect_not(settings.enabled);
}

Test(environment, only_the_scopes_asked_for_are_read)
{
	setenv("RINGPROF_INTERVAL", "soon", 1);
	cr_expect_eq(settings_load_environment(&settings, SCOPE_HOST, &error), 0);
	cr_expect_eq(settings_load_environment(&settings, SCOPE_EXPORTER, &error), -EINVAL);
	expect_in_error("RINGPROF_INTERVAL");
}

Test(environment, credentials_of_two_kinds)
{
	setenv("PYROSCOPE_BASIC_AUTH_USER", "me", 1);
	setenv("PYROSCOPE_BASIC_AUTH_PASSWORD", "secret", 1);
	set("auth-token", "token");
	load();
	cr_expect(!settings.auth_user && !settings.auth_password);
	set("auth-user", "me");
	cr_expect_eq(settings_load_environment(&settings, SCOPE_ALL, &error), -EINVAL);
	expect_in_error("not both");
}

Test(environment, separate_credentials_override_those_in_the_url)
{
	setenv("RINGPROF_SERVER", "url-user:url-password@host", 1);
	setenv("RINGPROF_AUTH_PASSWORD", "own", 1);
	load();
	cr_expect_str_eq(settings.auth_user, "url-user");
	cr_expect_str_eq(settings.auth_password, "own");
}

Test(environment, a_hosts_environment_gets_no_secret_and_keeps_the_rest)
{
	char *base[] = {"RINGPROF_RATE=1", "RINGPROF_RATES=x", "PYROSCOPE_LABELS=a=b", NULL};
	char **made;

	set("rate", "50");
	set("server", "me:secret@host");
	set("header", "A: secret");
	cr_assert_eq(settings_make_environment(&settings, SCOPE_HOST, base, &made), 0);
	cr_expect_str_eq(made[0], base[1]);
	cr_expect_str_eq(made[1], base[2]);
	cr_expect_str_eq(made[2], "RINGPROF_RATE=50");
	cr_expect_null(made[3]);
	free(made);
	for (size_t i = 0; i < settings_table_rows; i++)
		cr_expect_not(settings_table[i].secret && (settings_table[i].scope & SCOPE_HOST));
}

static void reload_into(struct settings *copy)
{
	char **made;

	cr_assert_eq(settings_make_environment(&settings, SCOPE_ALL, NULL, &made), 0);
	environ = made;
	settings_init(copy);
	int result = settings_load_environment(copy, SCOPE_HOST | SCOPE_EXPORTER, &error);
	environ = NULL;
	free(made);
	cr_assert_eq(result, 0, "%s", error.text);
}

Test(environment, numbers_and_choices_survive_a_round_trip)
{
	struct settings copy;

	set("interval", "1.5s");
	set("stop-timeout", "0");
	set("ring-max", "3MiB");
	set("labels", "tid,pid");
	set("unwinder", "libunwind");
	set("subprocesses", "no");
	settings.rate_hz = 7;
	reload_into(&copy);
	cr_expect(copy.interval_ns == settings.interval_ns && copy.stop_timeout_ns == 0);
	cr_expect(copy.ring_max_bytes == 3 << 20 && copy.labels == settings.labels);
	cr_expect(copy.unwinder == UNWINDER_LIBUNWIND && !copy.subprocesses && copy.rate_hz == 7);
	settings_fini(&copy);
}

static void make_awkward(char text[8], unsigned *seed)
{
	static const char alphabet[] = "\"'\\,=:{}[] \tu0n\xff";
	int length = 1 + rand_r(seed) % 7;

	for (int i = 0; i < length; i++)
		text[i] = alphabet[rand_r(seed) % (sizeof alphabet - 1)];
	text[length] = '\0';
}

Test(environment, awkward_text_survives_a_round_trip)
{
	unsigned seed = 1;

	for (int round = 0; round < 3000; round++) {
		struct settings copy;
		char key[8];
		char value[8];
		char path[32];

		make_awkward(key, &seed);
		make_awkward(value, &seed);
		start_afresh();
		add_tag(key, value);
		add_tag("line", "a\nb");
		settings.tenant = strdup(value);
		snprintf(path, sizeof path, "/%s.folded", key);
		set("output", path);
		reload_into(&copy);
		cr_assert_eq(copy.tags.count, 2, "%s %s", key, value);
		cr_assert_str_eq(copy.tags.items[0].key, key);
		cr_assert_str_eq(copy.tags.items[0].value, value);
		cr_assert_str_eq(copy.tags.items[1].value, "a\nb");
		cr_assert_str_eq(copy.tenant, value);
		cr_assert_str_eq(copy.outputs.items[0], path);
		settings_fini(&copy);
	}
}

Test(environment, awkward_text_is_accepted_or_refused_with_a_message)
{
	unsigned seed = 2;

	for (size_t round = 0; round < 20000; round++) {
		const char *name = settings_table[round % settings_table_rows].name;
		char text[8];

		make_awkward(text, &seed);
		start_afresh();
		int result = settings_set(&settings, name, text, &error);
		if (result != 0 && (result != -EINVAL || !strstr(error.text, name)))
			cr_assert_fail("%s %s: %s", name, text, error.text);
	}
}
