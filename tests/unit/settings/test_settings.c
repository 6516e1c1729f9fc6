/* Single values, as people type them. */
#include "shm/base/clock.h"
#include "shm/ring/layout.h"
#include "shm/ring/tag_bytes.h"
#include "shm/settings/choices.h"
#include "shm/settings/table.h"
#include "tests/unit/settings/fixture.h"

#include <errno.h>
#include <sys/stat.h>

TestSuite(settings, .init = set_up, .fini = tear_down);

Test(settings, defaults)
{
	cr_expect(settings.enabled && settings.subprocesses && !settings.quiet);
	cr_expect_eq(settings.rate_hz, 100);
	cr_expect_eq(settings.max_depth, 128);
	cr_expect_eq(settings.ring_max_bytes, 8 << 20);
	cr_expect_eq(settings.interval_ns, 10 * NS_PER_SECOND);
	cr_expect_eq(settings.stop_timeout_ns, 5 * NS_PER_SECOND);
	cr_expect_eq(settings.unwinder, UNWINDER_EH_FRAME);
	cr_expect_eq(settings.log_level, LOG_WARNING);
	for (size_t i = 0; i < COUNT(settings.given); i++)
		cr_expect_eq(settings.given[i], 0);
	for (size_t i = 0; i < settings_table_rows; i++)
		if (settings_table[i].preset)
			set(settings_table[i].name, settings_table[i].preset);
}

Test(settings, durations)
{
	static const struct {
		const char *text;
		uint64_t ms;
	} cases[] = {
		{"10s", 10000},    {"10", 10000},    {"500ms", 500},    {"1m30s", 90000},
		{"1m 30s", 90000}, {"0.5", 500},     {".25s", 250},     {"1.5 min", 90000},
		{" 10S\r", 10000}, {"\"2s\"", 2000}, {"'1h'", 3600000}, {"10 seconds", 10000},
		{"10000us", 10},
	};

	for (size_t i = 0; i < COUNT(cases); i++) {
		set("interval", cases[i].text);
		cr_expect_eq(settings.interval_ns, cases[i].ms * NS_PER_MS, "%s", cases[i].text);
	}
}

Test(settings, sizes_rates_and_choices)
{
	static const char *const sizes[] = {"2MiB", "2 mb", "2M", "2Mi", "2048k", "2097152"};
	static const char *const rates[] = {"500", "500Hz", "500 hz", "0.5kHz", "500.0", "+500"};

	for (size_t i = 0; i < COUNT(sizes); i++) {
		start_afresh();
		set("ring_max", sizes[i]);
		set("rate", rates[i]);
		cr_expect_eq(settings.ring_max_bytes, 2 << 20, "%s", sizes[i]);
		cr_expect_eq(settings.rate_hz, 500, "%s", rates[i]);
	}
	set("unwinder", "Frame_Pointer");
	set("labels", "pid, thread-name");
	set("helper-thread", "TRUE");
	set("log-level", "WARN");
	cr_expect_eq(settings.unwinder, UNWINDER_FRAME_POINTER);
	cr_expect_eq(settings.labels, SEGMENT_LABEL_PID | SEGMENT_LABEL_THREAD_NAME);
	cr_expect_eq(settings.helper_thread, SWITCH_ON);
	cr_expect_eq(settings.log_level, LOG_WARNING);
}

Test(settings, switches)
{
	static const char *const words[][2] = {{"0", "1"},
					       {"FALSE", "TRUE"},
					       {"off", "On"},
					       {"no", "yes"},
					       {" '0' ", "\"true\"\r"}};

	for (size_t i = 0; i < COUNT(words); i++) {
		for (int on = 0; on < 2; on++) {
			set("quiet", words[i][on]);
			cr_expect_eq(settings.quiet, on, "%s", words[i][on]);
			setenv("RINGPROF_ENABLED", words[i][on], 1);
			cr_expect_eq(settings_disabled_by_environment(), !on, "%s", words[i][on]);
		}
	}
}

Test(settings, a_wrong_value_names_the_setting_and_what_it_accepts)
{
	static const char *const cases[][2] = {
		{"rate", "0"},
		{"rate", "10001"},
		{"rate", "-5"},
		{"rate", "fast"},
		{"rate", "1.5"},
		{"rate", "1.000"},
		{"rate", "1,000"},
		{"rate", ""},
		{"rate", "18446744073709551716"},
		{"depth", "1001"},
		{"interval", "9ms"},
		{"interval", "10x"},
		{"interval", "1m30"},
		{"interval", "1s1s"},
		{"interval", "1,5s"},
		{"interval", "1.2.3"},
		{"interval", "999999999999999999h"},
		{"ring-max", "8"},
		{"ring-max", "1G"},
		{"quiet", "maybe"},
		{"unwinder", "dwarf"},
		{"labels", "pid,uid"},
		{"profile", "cpu,gpu"},
		{"profile", ""},
		{"tags", "a=b,c"},
		{"tags", "=b"},
		{"tags", "a=\"b"},
		{"output", "cpu.txt"},
		{"app", "a\nb"},
		{"server", "ftp://host"},
		{"server", "http://"},
		{"server", "host:port"},
		{"server", "host:70000"},
		{"server", "ho st"},
		{"server", "host?x=1"},
		{"server", "http:/host"},
		{"server", "host/a@b"},
		{"headers", "A: b\r\nC: d"},
		{"header", "A: b\nc"},
		{"header", "A b: c"},
		{"headers", "{\"A\": \"b\\r\\nC: d\"}"},
		{"auth-token", "a\rb"},
		{"tenant", "a\nb"},
		{"auth-token-file", "missing"},
	};

	for (size_t i = 0; i < COUNT(cases); i++) {
		cr_expect_eq(settings_set(&settings, cases[i][0], cases[i][1], &error), -EINVAL,
			     "%s %s", cases[i][0], cases[i][1]);
		expect_in_error(cases[i][0]);
		expect_in_error(setting_accepts(settings_find(cases[i][0])).text);
		cr_expect_null(strpbrk(error.text, "\r\n"));
	}
	cr_expect_eq(settings.rate_hz, 100);
}

Test(settings, errors_repeat_no_secret)
{
	static const char *const cases[][2] = {
		{"server", "ftp://me:hunter2@host"}, {"server", "me:hunter2@host:x"},
		{"header", "Authorization hunter2"}, {"header", "Bearer hunter2:"},
		{"auth-token", "hunter2\nx"},        {"auth-password", "hunter2\nx"},
		{"proxy", "me:hunter2@host\nx"},     {"auth-token-file", "token"},
	};

	write_file("token", "hunter2\nx", 9);
	for (size_t i = 0; i < COUNT(cases); i++) {
		cr_expect_eq(settings_set(&settings, cases[i][0], cases[i][1], &error), -EINVAL);
		cr_expect_null(strstr(error.text, "hunter2"), "%s", error.text);
	}
}

Test(settings, urls)
{
	static const char *const cases[][4] = {
		{"localhost:4040", "http://localhost:4040"},
		{" HTTP://host:4040// ", "http://host:4040"},
		{"https://host/under/a/path/", "https://host/under/a/path"},
		{"host:443", "https://host:443"},
		{"profiles.grafana.net", "https://profiles.grafana.net"},
		{"[::1]:4040/", "http://[::1]:4040"},
		{"host/push.v1.PusherService/Push", "http://host"},
		{"https://me:p%40ss@host/", "https://host", "me", "p@ss"},
		{"123:a/b@c=@host:1", "http://host:1", "123", "a/b@c="},
	};

	for (size_t i = 0; i < COUNT(cases); i++) {
		start_afresh();
		set("server", cases[i][0]);
		cr_expect_str_eq(settings.server, cases[i][1]);
		if (!cases[i][2]) {
			cr_expect_null(settings.auth_user);
			continue;
		}
		cr_expect_str_eq(settings.auth_user, cases[i][2]);
		cr_expect_str_eq(settings.auth_password, cases[i][3]);
	}
}

Test(settings, tags_and_headers)
{
	static const char *const cases[][3] = {
		{"tags", "a=b, c=d", "<a|b><c|d>"},
		{"tags", "\"a = b,c=d,\"", "<a|b><c|d>"},
		{"tags", "a:b,c:d", "<a|b><c|d>"},
		{"tags", "{a=\"b,c\", d='e'}", "<a|b,c><d|e>"},
		{"tags", "\"a\"=\"b\",\"c\"=\"d\"", "<a|b><c|d>"},
		{"tags", "\"a=b\", \"c=d\"", "<a|b><c|d>"},
		{"tags", "{\"a\": \"\\u00e9\\ud83d\\ude00\", \"n\": 1}",
		 "<a|\xc3\xa9\xf0\x9f\x98\x80><n|1>"},
		{"tags", "url=http://x/?q=1,a=1,a=2,e=", "<url|http://x/?q=1><a|2><e|>"},
		{"tag", "a=b,c", "<a|b,c>"},
		{"tag", "a=b, c=d", "<a|b><c|d>"},
		{"tag", "a=\xff\xfe", "<a|\xff\xfe>"},
		{"headers", "{\"A\": \"b, c\", \"D\": \"e\"}", "<A|b, c><D|e>"},
		{"headers", "A=b:c, D: e==, a=f", "<a|f><D|e==>"},
		{"header", "Cookie: a=b, c=d", "<Cookie|a=b, c=d>"},
	};

	for (size_t i = 0; i < COUNT(cases); i++) {
		start_afresh();
		set(cases[i][0], cases[i][1]);
		cr_expect_str_eq(
			describe(cases[i][0][0] == 't' ? &settings.tags : &settings.headers),
			cases[i][2], "%s", cases[i][1]);
	}
}

Test(settings, long_tags_are_cut_to_fit)
{
	char text[3001] = "";
	size_t size = 0;

	for (size_t i = 0; i < sizeof text - 1; i++)
		text[i] = "\xe2\x82\xac"[i % 3];
	for (int i = 0; i < 8; i++)
		add_tag((char[]){(char)('a' + i), 0}, text);
	add_tag(text, "short");
	load();
	for (size_t i = 0; i < settings.tags.count; i++)
		size += sizeof(struct tag_header) + strlen(settings.tags.items[i].key) +
			strlen(settings.tags.items[i].value);
	cr_expect(size <= SEGMENT_TAG_BYTES && size > SEGMENT_TAG_BYTES - 64);
	cr_expect_eq(strlen(settings.tags.items[0].value) % 3, 0);
	cr_expect_eq(strlen(settings.tags.items[8].key), 126);
	cr_expect_str_eq(settings.tags.items[8].value, "short");
}

Test(settings, token_files_as_editors_save_them)
{
#define SAVED(text)                                                                                \
	{                                                                                          \
		text, sizeof(text) - 1                                                             \
	}
	static const struct {
		const char *bytes;
		size_t size;
	} good[] = {SAVED("ab"),
		    SAVED("ab\n"),
		    SAVED("ab\r\n\r\n"),
		    SAVED("\xef\xbb\xbf"
			  "ab\r\n"),
		    SAVED(" \"ab\"\n"),
		    SAVED("\xff\xfe"
			  "a\0b\0\r\0\n\0"),
		    SAVED("\xfe\xff\0a\0b")},
	  bad[] = {SAVED(""), SAVED("\r\n"), SAVED("a\nb"), SAVED("a\0b")};

	for (size_t i = 0; i < COUNT(good); i++) {
		start_afresh();
		write_file("token", good[i].bytes, good[i].size);
		set("auth-token-file", "token");
		cr_expect_str_eq(settings.auth_token, "ab", "case %zu", i);
	}
	for (size_t i = 0; i < COUNT(bad); i++) {
		write_file("token", bad[i].bytes, bad[i].size);
		cr_expect_eq(settings_set(&settings, "auth-token-file", "token", &error), -EINVAL);
	}
	cr_expect_eq(settings_set(&settings, "auth-token-file", "/dev/zero", &error), -EINVAL);
	expect_in_error("too large");
}

Test(settings, outputs_are_absolute_and_checked)
{
	char expected[PATH_MAX];

	set("output", "./a,b.folded");
	set("output", "a,b.folded");
	load();
	snprintf(expected, sizeof expected, "%s/a,b.folded",
		 realpath(scratch, (char[PATH_MAX]){0}));
	cr_assert_eq(settings.outputs.count, 1);
	cr_expect_str_eq(settings.outputs.items[0], expected);

	set("output", "missing/a.pb.gz");
	cr_expect_eq(settings_load_environment(&settings, SCOPE_ALL, &error), -ENOENT);
	expect_in_error("missing/a.pb.gz");
	start_afresh();
	cr_assert_eq(mkdir("folder.pb.gz", 0700), 0);
	set("output", "folder.pb.gz");
	cr_expect_eq(settings_load_environment(&settings, SCOPE_ALL, &error), -EISDIR);
}
