// Each function runs once inlined, and once through a pointer.
#include "tests/workloads/symbols/mark.h"

#define INLINED inline __attribute__((always_inline))
#define MARK(label) (mark(label), progress = 1)

namespace shop
{
template <typename Item> struct Cart {
	static INLINED void add(Item)
	{
		MARK("method");
	}
};

static INLINED void file_local(int)
{
	MARK("static");
}

namespace
{
template <typename Item> INLINED void hidden(Item)
{
	MARK("anonymous");
}

struct Till {
	static INLINED void never_called_indirectly()
	{
		MARK("only-inlined");
	}
};
} // namespace

extern "C" INLINED void plain_c(int)
{
	MARK("extern-c");
}

template <typename Argument> INLINED void call_indirectly(void (*function)(Argument))
{
	void (*volatile pointer)(Argument) = function;
	pointer(0);
}

__attribute__((noinline)) void checkout()
{
	Cart<unsigned long>::add(0);
	call_indirectly(Cart<unsigned long>::add);
	file_local(0);
	call_indirectly(file_local);
	hidden(0L);
	call_indirectly(hidden<long>);
	plain_c(0);
	call_indirectly(plain_c);
	Till::never_called_indirectly();

	auto inlined = []() __attribute__((always_inline))
	{
		MARK("inlined-lambda");
	};
	inlined();
	auto called = []() __attribute__((noinline))
	{
		MARK("called-lambda");
	};
	called();
}
} // namespace shop

int main()
{
	shop::checkout();
}
