// A device's shared receive queue.
#pragma once

#include <atomic>
#include <list>

#include "dapl/transport/transport.h"
#include "providers/verbs/completion_source.h"
#include "providers/verbs/zone.h"

namespace dapple::verbs {

class SharedReceives final : public SharedQueue {
 public:
  SharedReceives(const Domain& domain, uint32_t depth, uint32_t max_segments);
  ~SharedReceives() override { srq_->srq_context = nullptr; }

  bool offer(const Work& receive, uint32_t token) noexcept override;
  std::optional<uint32_t> lend() noexcept override;
  void grow(uint32_t depth) noexcept override;
  bool arm_limit(uint32_t limit) noexcept override;
  [[nodiscard]] bool limit_reached() const noexcept override { return limit_reached_; }
  // [adapter]
  void on_limit_event() noexcept { limit_reached_ = true; }

  // [all] Any one link may consume every buffer, so each source keeps room for them all, once.
  CompletionSource::Queue& join(CompletionSource& source);
  void leave(CompletionSource& source) noexcept;

  // [queue] A buffer's completion has left its CQ.
  void taken() noexcept { in_device_.fetch_sub(1, std::memory_order_relaxed); }

  [[nodiscard]] ibv_srq* srq() const noexcept { return srq_.get(); }
  [[nodiscard]] const Shared<ibv_srq>& shared_srq() const noexcept { return srq_; }
  [[nodiscard]] const Domain& domain() const noexcept { return domain_; }

 private:
  struct Member {
    CompletionSource* source;
    CompletionSource::Queue* queue;
    uint32_t reserved;
    uint32_t links;
  };

  const Domain& domain_;
  const Port& port_;
  Shared<ibv_srq> srq_;
  std::atomic<uint32_t> capacity_;
  std::atomic<uint32_t> in_device_{0};
  uint32_t depth_;  // The core's, which may be more than the capacity.
  bool limit_reached_ = false;
  std::list<Member> members_;
  // `in_device_` still counts the buffers of completions that nobody has polled.
  std::atomic<uint64_t> offers_{0};
  std::atomic<uint64_t> offers_when_empty_{0};
  std::optional<Loopback> loopback_;
};

// The most buffers that the device can hold in one shared queue.
uint32_t shared_capacity(const Port& port) noexcept;

}  // namespace dapple::verbs
