// A program whose own namespaces have the names of Rust's standard crates.
#include <poll.h>
#include <thread>

namespace core
{
static void query_database()
{
	constexpr int wait_ms = 300;

	poll(nullptr, 0, wait_ms);
}
} // namespace core

namespace alloc
{
static void work()
{
	core::query_database();
}
} // namespace alloc

int main()
{
	std::thread(alloc::work).join();
}
