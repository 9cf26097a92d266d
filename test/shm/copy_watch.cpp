#include "test/shm/copy_watch.h"

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdarg>
#include <span>
#include <utility>

#include "test/support/checks.h"

namespace dapple::test {
namespace {

constinit thread_local CopyWatch* current_watch = nullptr;

}  // namespace

CopyWatch::CopyWatch(std::function<void()> before_each) : before_each_{std::move(before_each)} {
  require(std::exchange(current_watch, this) == nullptr, "a thread has one watch at a time");
}

CopyWatch::~CopyWatch() { current_watch = nullptr; }

void CopyWatch::note_copy(size_t length) noexcept {
  CopyWatch* watch = std::exchange(current_watch, nullptr);
  if (watch == nullptr) return;
  watch->bytes_ += length;
  try {
    watch->before_each_();
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
  }
  current_watch = watch;
}

}  // namespace dapple::test

// Like the C library's, it reads six arguments however many there are.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
[[gnu::visibility("default"), gnu::no_sanitize_address]] long syscall(long number, ...) noexcept {
  static constinit std::atomic<decltype(&syscall)> real{nullptr};
  if (real == nullptr) real = reinterpret_cast<decltype(&syscall)>(dlsym(RTLD_NEXT, "syscall"));
  std::array<long, 6> words{};
  va_list arguments;
  va_start(arguments, number);
  for (long& word : words) word = va_arg(arguments, long);
  va_end(arguments);

  if (number == SYS_process_vm_writev || number == SYS_process_vm_readv) {
    size_t length = 0;
    for (const iovec& piece : std::span{reinterpret_cast<iovec*>(words[1]), static_cast<size_t>(words[2])})
      length += piece.iov_len;
    dapple::test::CopyWatch::note_copy(length);
  }
  return real.load()(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
