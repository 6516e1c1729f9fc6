// Lambdas that are nearly alike. Each marks its label; "both" ones run both inlined and called.
#include "tests/workloads/symbols/mark.h"

#define INLINED __attribute__((always_inline))
#define CALLED __attribute__((noinline))
#define MARK(label) (mark(label), progress = __COUNTER__)

#define TWINS(first, second)                                                                       \
	[]() INLINED { MARK(first); }();                                                           \
	[]() INLINED { MARK(second); }()

// The lambdas of an inline function get linker-visible names; those of other functions are local.
#define LAMBDAS(scope)                                                                             \
	[](int) CALLED { MARK(scope "/int"); }(progress);                                          \
	[](int) CALLED { MARK(scope "/int-again"); }(progress);                                    \
	[](char) CALLED { MARK(scope "/char"); }(progress);                                        \
	[](auto) CALLED { MARK(scope "/generic"); }(progress)

namespace shop
{
template <typename Lambda> INLINED inline void inline_and_call(Lambda lambda)
{
	void (Lambda::*volatile call)(long) const = &Lambda::operator();

	lambda(progress);
	(lambda.*call)(progress);
}

CALLED inline void shared(const char *, unsigned long)
{
	LAMBDAS("shared");
	TWINS("shared/twin", "shared/other-twin");
	inline_and_call([](long) INLINED { MARK("shared/both"); });
}

CALLED void plain(const char *, unsigned long)
{
	LAMBDAS("plain");
	TWINS("plain/twin", "plain/other-twin");
	inline_and_call([](long) INLINED { MARK("plain/both"); });
	[](int) INLINED { MARK("plain/inlined"); }(progress);
	[](int) INLINED { MARK("plain/inlined-again"); }(progress);
}
} // namespace shop

int main()
{
	shop::shared("", progress);
	shop::plain("", progress);
}
