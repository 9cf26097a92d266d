// A fork while another thread is inside libibverbs. This program stands in for the one function, which like
// the real one takes a lock, and finds no device.
#include <dapple/diagnostics.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <barrier>
#include <iostream>
#include <mutex>
#include <thread>

namespace {

std::mutex device_list_lock;

[[noreturn]] void print_why_open_fails() {
  alarm(120);
  std::string name = "dapple-verbs";
  DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  DAPPLE_FAILURE failure{};
  if (dat_ia_open(name.data(), 8, &async, &ia) == DAT_SUCCESS || dapple_open_failure(&failure) != DAT_SUCCESS)
    _exit(1);
  std::cerr << failure.step << ": " << failure.reason << std::endl;
  _exit(0);
}

// A second thread, which holds a lock meanwhile.
class Bystander {
 public:
  explicit Bystander(std::mutex& lock)
      : thread_{[&] {
          const std::lock_guard held{lock};
          meeting_.arrive_and_wait();
          meeting_.arrive_and_wait();
        }} {
    meeting_.arrive_and_wait();
  }
  ~Bystander() { meeting_.arrive_and_wait(); }

 private:
  std::barrier<> meeting_{2};
  std::jthread thread_;
};

// A death test forks. This one is first, since a thread that has been joined may linger. A probe would take
// a library that is slow to load for one that is locked.
TEST(ForkedChild, OfALoneThreadIsNotProbed) {
  EXPECT_EXIT(print_why_open_fails(), testing::ExitedWithCode(0), "^device: this host has no RDMA device");
}

TEST(ForkedChild, NamesALibraryWhoseLockIsStranded) {
  const Bystander holder{device_list_lock};
  EXPECT_EXIT(print_why_open_fails(), testing::ExitedWithCode(0), "library: libibverbs is still locked");
}

TEST(ForkedChild, GoesOnIfTheLockIsFree) {
  std::mutex another_lock;
  const Bystander holder{another_lock};
  EXPECT_EXIT(print_why_open_fails(), testing::ExitedWithCode(0),
              "probed\n.*device: this host has no RDMA device");
}

}  // namespace

extern "C" [[gnu::visibility("default")]] void* ibv_get_device_list(int* /*count*/) {
  const std::lock_guard lock{device_list_lock};
  if (gettid() != getpid()) std::cerr << "probed\n";
  errno = ENOSYS;
  return nullptr;
}
