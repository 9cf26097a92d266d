#include "base/fd.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

namespace dapple {
namespace {

// One bit for each descriptor up to the kernel's default ceiling.
std::array<std::atomic<uint64_t>, (1U << 20) / 64> marks;
std::atomic<size_t> words_in_use{0};

void close_marked() {
  for (size_t word = 0; word < words_in_use.load(); ++word) {
    for (uint64_t bits = marks[word].exchange(0); bits != 0; bits &= bits - 1) {
      close(static_cast<int>(word * 64) + std::countr_zero(bits));
    }
  }
}

[[maybe_unused]] const int closes_in_child = pthread_atfork(nullptr, nullptr, close_marked);

}  // namespace

void close_in_forked_child(int fd, bool marked) noexcept {
  const size_t word = static_cast<size_t>(fd) / 64;
  if (fd < 0 || word >= marks.size()) return;
  const uint64_t bit = uint64_t{1} << (fd % 64);
  if (!marked) {
    marks[word].fetch_and(~bit, std::memory_order_relaxed);
    return;
  }
  marks[word].fetch_or(bit, std::memory_order_relaxed);
  size_t used = words_in_use.load(std::memory_order_relaxed);
  while (used <= word && !words_in_use.compare_exchange_weak(used, word + 1, std::memory_order_relaxed)) {
  }
}

int Fd::release() noexcept {
  close_in_forked_child(fd_, false);
  return std::exchange(fd_, -1);
}

void Fd::reset(int fd) noexcept {
  if (fd_ >= 0) close(release());
  fd_ = fd;
  close_in_forked_child(fd, true);
}

void signal_eventfd(int fd) noexcept {
  const uint64_t one = 1;
  syscall(SYS_write, fd, &one, sizeof one);
}

void clear_eventfd(int fd) noexcept {
  uint64_t count = 0;
  syscall(SYS_read, fd, &count, sizeof count);
}

}  // namespace dapple
