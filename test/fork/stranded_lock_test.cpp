// A fork while another thread is inside libibverbs. This program stands in for the one function, which like
// the real one takes a lock, and finds no device.
#include <dapple/diagnostics.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <iostream>
#include <mutex>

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

// A death test forks.
TEST(ForkedChild, NamesALibraryWhoseLockIsStranded) {
  const std::lock_guard held{device_list_lock};
  EXPECT_EXIT(print_why_open_fails(), testing::ExitedWithCode(0), "library: libibverbs is still locked");
}

TEST(ForkedChild, GoesOnIfTheLockIsFree) {
  EXPECT_EXIT(print_why_open_fails(), testing::ExitedWithCode(0), "device: this host has no RDMA device");
}

}  // namespace

extern "C" [[gnu::visibility("default")]] void* ibv_get_device_list(int* /*count*/) {
  const std::lock_guard lock{device_list_lock};
  errno = ENOSYS;
  return nullptr;
}
