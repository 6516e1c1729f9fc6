/* Compares our matching of rules' expressions with glibc's regcomp, which defines their meaning. */
#include "exporter/symbolize/rules/pattern.h"
#include "shm/settings/rule_syntax.h"

#include <criterion/criterion.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* NULL when the expression is refused. */
static struct pattern *compile(const char *posix)
{
	struct rule_expression expression;

	if (rule_expression_translate(posix, &expression, NULL) < 0)
		return NULL;
	struct pattern *pattern = pattern_new(&expression);
	free(expression.text);
	return pattern;
}

static void expect_same_match(const char *posix, const struct pattern *ours, const regex_t *theirs,
			      const char *subject, size_t group_count)
{
	struct pattern_groups groups;
	regmatch_t wanted[RULE_MAX_GROUPS + 1];
	enum pattern_result result = regexec(theirs, subject, COUNT(wanted), wanted, 0) == 0
					     ? PATTERN_MATCHES
					     : PATTERN_DIFFERS;
	bool agrees = pattern_match(ours, subject, NULL) == result &&
		      pattern_match(ours, subject, &groups) == result;

	for (size_t i = 0; agrees && result == PATTERN_MATCHES && i <= group_count; i++) {
		size_t length = groups.spans[i].end - groups.spans[i].start;

		agrees = length == (size_t)(wanted[i].rm_eo - wanted[i].rm_so) &&
			 (length == 0 || groups.spans[i].start == (size_t)wanted[i].rm_so);
	}
	if (!agrees)
		cr_expect_fail("/%s/ on \"%s\"", posix, subject);
}

/* Returns whether the expression is a valid one. */
static bool expect_as_glibc(const char *posix, size_t group_count)
{
	static const char *const subjects[] = {
		"a",
		"b",
		"ab",
		"aab",
		"abab",
		"abcd",
		"ba ab",
		"a-b",
		"aaaa_b",
		"]",
		"a]",
		"\\",
		"a)",
		"a{}",
		"a\nb",
		"ab\n",
		"w",
		"D^",
		"get_all",
		"caf\xc3\xa9",
		"a,b,c,",
		"x::y::z<int>",
		"std::map<a, std::less<b> >::find",
	};
	struct pattern *ours = compile(posix);
	regex_t theirs;
	bool is_valid = regcomp(&theirs, posix, REG_EXTENDED) == 0;

	if (is_valid != (ours != NULL))
		cr_expect_fail("/%s/ is %s", posix, is_valid ? "valid" : "not valid");
	for (size_t i = 0; ours && is_valid && i < COUNT(subjects); i++)
		expect_same_match(posix, ours, &theirs, subjects[i], group_count);
	if (is_valid)
		regfree(&theirs);
	pattern_free(ours);
	return is_valid;
}

Test(patterns, where_perl_and_posix_differ_the_posix_meaning_holds)
{
	/* clang-format off */
	static const char *const expressions[] = {
		"(get|get_all)", "(a|ab)(c|bcd)?", "(a*)(ab)?", "a|ab|abc", "(a+?)(a*)", "(.*?)b",
		"a++a", "a*+a", "a??b", "a{1,2}+", "a{2}{2}", "a{,2}b", "a{,}", "(a*)*b", "(a|b)+",
		"(.*,){1,3}", "([^,]*,){2}(.*)", "((a)|b){2,}", "(a){0}(b)", "^([^<]+)<(.*)>(.*)$",
		"^((\\w+)::)*(\\w+)", "\\<a", "b\\>", "\\ba\\B", "\\`a", "b\\'", "\\W\\S", "a\\sb",
		"\\D", "\\n", "\\A", "\\Qa", "\\x61", "a.b", "b$", "^b", "a[^x]b", "caf..$", "[\\w]",
		"[\\]", "[a\\]]", "[]a]", "[^]a]", "[a-]", "[--a]", "[[.-.]b]", "[[=a=]]", "[[a]",
		"[[:alpha:]_]+", "[^[:print:]]", "[\x80-\xff]+", "[:a:]", "a)", "a\\{}", "()a", "(|a)b",
		"a|", "(a)(b)?(c)?(d)?(e)?(f)?(g)?(h)?(i)?(j)?",
	};
	/* clang-format on */

	for (size_t i = 0; i < COUNT(expressions); i++)
		cr_expect(expect_as_glibc(expressions[i], RULE_MAX_GROUPS), "%s", expressions[i]);
}

Test(patterns, random_expressions_are_accepted_and_matched_as_by_glibc)
{
	static const char *const pieces[] = {
		"a",   "a",     "b",      "b",   ".",    "*",   "+",         "?", "|",
		"(",   ")",     "(a|ab)", "[",   "]",    "[^",  "-",         "{", "}",
		"{2}", "{1,2}", "{,1}",   "\\w", "[ab]", "\\.", "[:alpha:]",
	};
	static const char *const starts[] = {"", "", "^", "\\<"};
	static const char *const ends[] = {"", "", "$", "\\>"};
	unsigned seed = 1;
	int valid = 0;

	for (int round = 0; round < 5000; round++) {
		char posix[128];
		char *end = stpcpy(posix, starts[rand_r(&seed) % COUNT(starts)]);

		for (int left = 1 + rand_r(&seed) % 6; left > 0; left--)
			end = stpcpy(end, pieces[rand_r(&seed) % COUNT(pieces)]);
		stpcpy(end, ends[rand_r(&seed) % COUNT(ends)]);
		valid += expect_as_glibc(posix, 0);
	}
	cr_expect_gt(valid, 1000);
}

static enum pattern_result match_rule(const char *text, const char *subject)
{
	struct error error = {""};
	struct stack_rule rule;

	cr_assert_eq(stack_rule_parse(text, &rule, &error), 0, "%s: %s", text, error.text);
	struct pattern *pattern = pattern_new(&rule.pattern);
	enum pattern_result result = pattern_match(pattern, subject, &(struct pattern_groups){0});
	pattern_free(pattern);
	stack_rule_fini(&rule);
	return result;
}

Test(patterns, digits_slashes_and_counts_side_by_side)
{
	cr_expect_eq(match_rule("drop /^[\\d_]+$/", "1_2"), PATTERN_MATCHES);
	cr_expect_eq(match_rule("drop /[\\\\d]/", "1"), PATTERN_DIFFERS);
	cr_expect_eq(match_rule("drop /src\\/", "src/"), PATTERN_MATCHES);
	cr_expect_eq(match_rule("drop /src\\/", "src"), PATTERN_DIFFERS);
	cr_expect_eq(match_rule("drop /\\w{8}-\\w{8}-\\w{8}/", "12345678-12345678-12345678"),
		     PATTERN_MATCHES);
}

/* The caller frees the result. */
static char *repeated(const char *start, const char *piece, size_t count, const char *end)
{
	char *text = malloc(strlen(start) + count * strlen(piece) + strlen(end) + 1);
	char *at = stpcpy(text, start);

	while (count-- > 0)
		at = stpcpy(at, piece);
	stpcpy(at, end);
	return text;
}

Test(patterns, patterns_that_would_backtrack_for_ever_are_answered)
{
	char *letters = repeated("", "a", 300, "!b");
	char *templates = repeated("", "t<x>::", 300, "y");

	cr_expect_eq(match_rule("drop /^(a+)+b/", letters), PATTERN_DIFFERS);
	cr_expect_eq(match_rule("drop /^(a|aa)*b|!/", letters), PATTERN_MATCHES);
	cr_expect_eq(match_rule("drop /^(a*){20}b/", letters), PATTERN_DIFFERS);
	cr_expect_eq(match_rule("drop *<*>::*<*>::*<*>::x", templates), PATTERN_DIFFERS);
	free(letters);
	free(templates);
}

/* The process would end if PCRE2 refused an expression that our size check had accepted. */
Test(patterns, the_largest_expressions_that_pass_the_check_compile)
{
	static const char *const pieces[] = {"+", "{1}", "|", "[ab]", "[^a]*", "()", "(a)?", "a"};
	char *opened = repeated("drop /", "(", 119, "a");
	char *nested = repeated(opened, ")+", 119, "/");
	char *stars = repeated("drop ", "*.", 500, "");

	cr_expect_eq(match_rule(nested, "aa"), PATTERN_MATCHES);
	cr_expect_eq(match_rule(stars, "a."), PATTERN_DIFFERS);
	for (size_t i = 0; i < COUNT(pieces); i++) {
		int largest = 0;

		for (int copies = 1; copies <= 256; copies += 1 + copies / 16) {
			char end[16];

			snprintf(end, sizeof end, "){%d}", copies);
			char *posix = repeated("(a", pieces[i], 200, end);
			struct pattern *pattern = compile(posix);
			largest = pattern ? copies : largest;
			pattern_free(pattern);
			free(posix);
		}
		cr_expect_gt(largest, 0, "%s", pieces[i]);
	}
	free(opened);
	free(nested);
	free(stars);
}
