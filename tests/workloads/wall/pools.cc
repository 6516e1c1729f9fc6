// See pools.c.
#include <condition_variable>
#include <future>
#include <mutex>
#include <thread>

namespace
{
constexpr int pool_threads = 24;
constexpr std::chrono::milliseconds wait_time{300};

std::mutex queue_lock;
// Never destroyed, since that would wait for its waiters.
std::condition_variable *has_job;
std::mutex lock;
} // namespace

namespace shop
{
static void take_job()
{
	std::unique_lock<std::mutex> held(queue_lock);

	has_job->wait(held, [] { return false; });
}

static void take_lock()
{
	const std::lock_guard<std::mutex> held(lock);
}

static void take_nap()
{
	std::this_thread::sleep_for(wait_time);
}
} // namespace shop

int main()
{
	std::promise<void> is_held;

	has_job = new std::condition_variable;
	for (int i = 0; i < pool_threads; i++)
		std::thread([] { shop::take_job(); }).detach();
	std::thread([&is_held] {
		const std::lock_guard<std::mutex> held(lock);

		is_held.set_value();
		std::this_thread::sleep_for(wait_time);
	}).detach();
	is_held.get_future().wait();
	shop::take_lock();
	shop::take_nap();
}
