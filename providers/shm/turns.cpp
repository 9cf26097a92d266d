#include "providers/shm/turns.h"

#include <pthread.h>

#include <memory>

namespace dapple::shm {
namespace {

constinit std::array<TurnCounter, 256> turn_counters{};

// A forked child lacks the threads that may hold the locks.
[[maybe_unused]] const int renews_counters_in_child = pthread_atfork(nullptr, nullptr, [] {
  for (TurnCounter& counter : turn_counters) std::construct_at(&counter);
});

}  // namespace

// An adapter's id is random.
TurnCounter& turn_counter(uint64_t adapter, uint32_t board) noexcept {
  return turn_counters[(adapter + board) % turn_counters.size()];
}

}  // namespace dapple::shm
