// A protection domain and its registered memory.
#pragma once

#include <atomic>
#include <mutex>
#include <unordered_map>

#include "dapl/transport.h"
#include "providers/verbs/port.h"
#include "providers/verbs/window.h"

namespace dapple::verbs {

// The verbs access flags for the remote ones of these rights.
unsigned remote_access(uint32_t rights) noexcept;

class MemoryRegion final : public Region {
 public:
  MemoryRegion(Domain& domain, const Extent& extent);
  ~MemoryRegion() override;

  [[nodiscard]] uint32_t local_key() const noexcept override { return mr_->lkey; }
  [[nodiscard]] uint32_t remote_key() const noexcept override { return mr_->rkey; }
  [[nodiscard]] ibv_mr* mr() const noexcept { return mr_.get(); }
  [[nodiscard]] bool zero_based() const noexcept { return zero_based_; }

 private:
  Domain& domain_;
  Owned<ibv_mr> mr_;
  bool zero_based_;
};

class Domain final : public Zone {
 public:
  Domain(const Port& port, bool relaxed_ordering);

  std::unique_ptr<Region> register_memory(const Extent& extent) override;
  std::unique_ptr<Window> create_window(bool one_link) override;
  std::unique_ptr<SharedQueue> create_shared_queue(uint32_t depth, uint32_t max_segments) override;

  // Throws a Failure that gives the reason.
  [[nodiscard]] Owned<ibv_mr> pin(const Extent& extent) const;

  // Any locks. Whether the work may use its own segments. Only for a device with vague local errors.
  [[nodiscard]] bool covers(const Work& work) noexcept;

  [[nodiscard]] const Port& port() const noexcept { return port_; }
  [[nodiscard]] ibv_pd* pd() const noexcept { return pd_.get(); }
  [[nodiscard]] Grants& grants() noexcept { return grants_; }

  // Inline data is copied from the segment's address, so it must be a real one.
  [[nodiscard]] bool all_addresses_are_virtual() const noexcept {
    return !has_offsets_.load(std::memory_order_relaxed);
  }

 private:
  friend MemoryRegion;

  const Port& port_;
  bool relaxed_ordering_;
  std::atomic<bool> has_offsets_{false};
  Owned<ibv_pd> pd_;
  Grants grants_;
  std::mutex extents_mutex_;
  std::unordered_map<uint32_t, Extent> extents_;  // By local key.
};

}  // namespace dapple::verbs
