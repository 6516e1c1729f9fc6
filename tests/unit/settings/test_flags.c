/* Settings given as flags, through the parser that all commands share. */
#include "exporter/options/parse.h"
#include "tests/unit/settings/fixture.h"

#include <errno.h>

TestSuite(flags, .init = set_up, .fini = tear_down);

static int parse(unsigned scopes, char **argv)
{
	const struct command_option options[] = {{.scopes = scopes}, {0}};

	return options_parse(&(struct command){.options = options}, argv,
			     &(struct command_line){.settings = &settings}, &error);
}

Test(flags, set_their_settings_and_hide_secrets)
{
	char words[][32] = {"command",    "--rate=50",    "--depth",  "7",
			    "-oa.folded", "-o",           "b.folded", "--no-subprocesses",
			    "-q",         "--auth-token", "abc",      "--server=me:pw@host"};
	char *argv[COUNT(words) + 1] = {0};

	for (size_t i = 0; i < COUNT(words); i++)
		argv[i] = words[i];
	cr_assert_eq(parse(SCOPE_ALL, argv), 0, "%s", error.text);
	cr_expect(settings.rate_hz == 50 && settings.max_depth == 7 && settings.outputs.count == 2);
	cr_expect(settings.quiet && !settings.subprocesses);
	cr_expect_str_eq(settings.auth_token, "abc");
	cr_expect_str_eq(words[10], "***");
	cr_expect_str_eq(words[11], "--server=**********");
}

Test(flags, are_refused)
{
	cr_expect_eq(parse(SCOPE_EXPORTER, (char *[]){"command", "--rate=50", NULL}), -ENOENT);
	cr_expect_eq(parse(SCOPE_ALL, (char *[]){"command", "--no-rate", NULL}), -ENOENT);
	cr_expect_eq(parse(SCOPE_ALL, (char *[]){"command", "--app", "--", NULL}), -EINVAL);
	expect_in_error("--app needs a value");
}
