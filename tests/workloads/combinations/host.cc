// cpp-host [SETTING=VALUE]...: works in one method for each profile type, until ./stop exists.
#include "tests/workloads/combinations/start.h"

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <thread>
#include <unistd.h>
#include <vector>

namespace shop
{

constexpr std::size_t block_bytes = 1 << 20;

// Stores to the volatile members keep the compiler from dropping the work or making tail calls.
struct Till {
	std::vector<char> kept;
	char *volatile block = nullptr;
	volatile unsigned long sink = 0;

	[[gnu::noinline]] void keep_memory()
	{
		kept.reserve(16 * block_bytes);
		block = kept.data();
	}

	[[gnu::noinline]] void churn_memory()
	{
		block = new char[block_bytes];
		delete[] block;
		block = nullptr;
	}

	[[gnu::noinline]] void burn_cpu()
	{
		for (unsigned long i = 0; i < 10000000; i++)
			sink = sink + i;
	}

	[[gnu::noinline]] void take_nap()
	{
		std::this_thread::sleep_for(std::chrono::milliseconds(20));
		sink = 0;
	}
};

} // namespace shop

int main(int, char **argv)
{
	if (!start_profiler(argv))
		return EXIT_FAILURE;

	// Block every signal, so that each combination is also tested with a thread that blocks
	// SIGPROF.
	sigset_t all;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, nullptr);

	shop::Till till;
	till.keep_memory();
	std::cout << "ready" << std::endl;
	while (access("stop", F_OK) < 0) {
		begin_request();
		till.churn_memory();
		till.burn_cpu();
		till.take_nap();
		end_request();
	}
	return EXIT_SUCCESS;
}
