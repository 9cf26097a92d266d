// What the environment asks of a test run.
#pragma once

#include <chrono>
#include <cstdint>

namespace dapple::test {

// DAPPLE_TEST_IA, by default dapple-shm.
const char* adapter_name();

// Whether that is dapple-shm or dapple-net, which have no device or other library under them.
bool is_own_transport();

// `count` times DAPPLE_TEST_SCALE percent, and at least `floor`.
int scaled(int count, int floor = 1);

// DAPPLE_TEST_FULL=1.
bool is_full_run();

// The number of rounds of an endurance test: `full` in a full run, otherwise `brief`, scaled.
int rounds(int brief, int full);

// DAPPLE_TEST_POLLED=1: each connection in this process is made busy first, and both its sides poll around
// each request. See polling.h.
bool polls_around_posts();

// DAPPLE_TEST_SEED, by default 1.
uint64_t seed();

// How long to wait for something that must happen: DAPPLE_TEST_PATIENCE seconds, by default 30.
std::chrono::seconds patience();

// DAPPLE_SOAK_SECONDS: the least time for which the soak test runs.
std::chrono::seconds soak_time();

// How long one test may take in all, or zero for no limit.
std::chrono::seconds time_limit();

#if defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define DAPPLE_TEST_SANITIZED
#endif
#elif defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define DAPPLE_TEST_SANITIZED
#endif

// Whether a sanitizer's run-time library owns the heap and makes mappings of its own.
#ifdef DAPPLE_TEST_SANITIZED
inline constexpr bool sanitized = true;
#else
inline constexpr bool sanitized = false;
#endif

// Gives the same numbers for a seed everywhere, which the standard distributions do not promise.
class Random {
 public:
  explicit Random(uint64_t seed) : state_{seed} {}
  uint64_t next();
  uint32_t below(uint32_t bound) { return static_cast<uint32_t>(next() % bound); }

 private:
  uint64_t state_;
};

}  // namespace dapple::test
