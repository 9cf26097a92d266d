// What this process holds, and a way to make its acquisitions fail.
#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "test/support/checks.h"

namespace dapple::test {

std::set<int> open_descriptors();
std::string descriptor_target(int fd);
std::set<int> running_threads();

struct Footprint {
  static Footprint now();
  [[nodiscard]] std::string describe() const;

  size_t descriptors = 0;
  size_t threads = 0;
  size_t shared_mappings = 0;
  size_t private_mappings = 0;
  int64_t blocks = 0;     // From operator new.
  size_t heap_bytes = 0;  // From malloc; zero under a sanitizer.
  size_t resident_bytes = 0;
};

// While it lives, it counts calls of operator new, mmap and pthread_create, and can make one of them fail.
// Calls of malloc and its kin are counted too, but never fail: libibverbs and libfabric make them, and their
// handling of failure is not under test. Under a sanitizer it sees only operator new.
class Acquisitions {
 public:
  enum class By { this_thread, other_threads, any_thread };

  // `failing` counts from 1, and 0 means none.
  explicit Acquisitions(By threads, uint64_t failing = 0);
  ~Acquisitions();
  Acquisitions(const Acquisitions&) = delete;
  Acquisitions& operator=(const Acquisitions&) = delete;

  [[nodiscard]] uint64_t count() const;
  [[nodiscard]] bool has_failed_one() const;
};

// While it lives, one in so many of the fallible calls above fails, in every thread that is not sheltered.
class Shortage {
 public:
  Shortage(uint32_t one_in, uint64_t seed);
  ~Shortage();
  Shortage(const Shortage&) = delete;
  Shortage& operator=(const Shortage&) = delete;

  static void shelter_this_thread(bool is_sheltered) noexcept;
  // Whether this thread's next fallible call is to fail.
  static bool strikes() noexcept;
  static uint64_t strikes_so_far() noexcept;
};

// Waits until the process holds no more than it did. A joined thread lingers in /proc for a moment, so
// `before` may have counted one too.
void expect_footprint(const Footprint& before, Where where = {});
// Also compares the heap and the resident memory, with margins for the C library's caches.
void expect_memory_as(const Footprint& before, Where where = {});

}  // namespace dapple::test
