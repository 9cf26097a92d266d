// One dat_rmr_bind, shared by its RMR and by the queue that carries it out.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "base/lock.h"
#include "dapl/transport.h"

namespace dapple {

struct Bind : Binding {
  enum class State { posted, failed, bound, invalidated };

  DAT_RMR_HANDLE rmr = DAT_HANDLE_NULL;
  DAT_PZ_HANDLE pz = DAT_HANDLE_NULL;
  Segment segment{};  // As the client gave it.
  Lock* queue_lock = nullptr;
  std::atomic<State> state{State::posted};
  std::shared_ptr<Bind> while_queued;  // Itself.

  // The peer's invalidation may be reported before the bind's own completion.
  void finish(bool succeeded) noexcept {
    State expected = State::posted;
    state.compare_exchange_strong(expected, succeeded ? State::bound : State::failed);
    if (!succeeded && window != nullptr) window->abandon(key);
  }
};

// An adapter's binds by key, for the data path. Its lock is taken last.
class BindIndex {
 public:
  void add(const std::shared_ptr<Bind>& bind) {
    const std::lock_guard lock{mutex_};
    by_key_[bind->key] = bind;
  }

  // Devices reuse keys, so a later bind may have taken this one's place.
  void remove(const Bind& bind) noexcept {
    const std::lock_guard lock{mutex_};
    const auto found = by_key_.find(bind.key);
    if (found != by_key_.end() && found->second.get() == &bind) by_key_.erase(found);
  }

  [[nodiscard]] std::shared_ptr<Bind> find(uint32_t key) noexcept {
    const std::lock_guard lock{mutex_};
    const auto found = by_key_.find(key);
    return found != by_key_.end() ? found->second : nullptr;
  }

 private:
  std::mutex mutex_;
  std::unordered_map<uint32_t, std::shared_ptr<Bind>> by_key_;
};

}  // namespace dapple
