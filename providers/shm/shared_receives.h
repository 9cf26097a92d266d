#pragma once

#include <atomic>
#include <boost/intrusive/list.hpp>
#include <mutex>

#include "dapl/transport/transport.h"
#include "providers/shm/half.h"

namespace dapple::shm {

// An SRQ. Senders cannot see its buffers, so their messages wait in each link's ring until one is claimed.
class SharedReceives final : public SharedQueue {
 public:
  // Linked and unlinked under the adapter's mutex.
  struct Member
      : boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
    Half* inbound = nullptr;
  };

  // `owner` is a second transport's side of the same queue, or null. It has the buffers, and lends them.
  SharedReceives(Reactor& reactor, SharedQueue* owner) : owner_{owner}, feed_{reactor, [this] { feed(); }} {}

  void add(Member& member) noexcept { members_.push_back(member); }
  // The queue is empty.
  [[nodiscard]] bool claim_for(WorkQueue& queue) noexcept {
    const std::optional<uint32_t> token = owner_ != nullptr ? owner_->lend() : WorkQueue::oldest_buffer;
    return token && queue.claim_shared(*token);
  }
  // Try to claim once more afterwards.
  void note_starved() noexcept { starved_.store(true); }

  bool offer(const Work& /*receive*/, uint32_t /*token*/) noexcept override {
    if (starved_.load() && starved_.exchange(false)) feed_.schedule();
    return true;
  }
  bool arm_limit(uint32_t /*limit*/) noexcept override { return true; }

 private:
  // Whoever gets a buffer goes to the back, so that scarce buffers go round.
  void feed() noexcept {
    Members served;
    for (auto member = members_.begin(); member != members_.end();) {
      const auto current = member++;
      const std::lock_guard guard{current->inbound->source().lock()};
      if (current->inbound->drain()) served.splice(served.end(), members_, current);
    }
    members_.splice(members_.end(), served);
  }

  using Members = boost::intrusive::list<Member, boost::intrusive::constant_time_size<false>>;

  SharedQueue* owner_;
  std::atomic<bool> starved_{false};
  Members members_;
  Task feed_;
};

}  // namespace dapple::shm
