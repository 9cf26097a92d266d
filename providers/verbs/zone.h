// A protection domain and its registered memory.
#pragma once

#include <atomic>

#include "dapl/transport/transport.h"
#include "providers/verbs/port.h"

namespace dapple::verbs {

// The verbs access flags for the remote ones of these rights.
unsigned remote_access(uint32_t rights) noexcept;

// A region's publication.
struct MemoryRegion final : Publication {
  Owned<ibv_mr> mr;
};

class Domain final : public Zone {
 public:
  Domain(const Port& port, KeyTable& keys, bool relaxed_ordering);

  std::unique_ptr<Publication> publish(Grant& grant) override;
  std::unique_ptr<SharedQueue> create_shared_queue(uint32_t depth, uint32_t max_segments) override;

  // [queue] Carries out a bind, or a peer's invalidation, once the device has.
  void bind(Binding& binding) const noexcept;
  void invalidate(uint32_t key) const noexcept;
  // [all] A queue pair cannot be destroyed while windows are bound through it.
  void withdraw_from(uint32_t link) const noexcept;

  // Throws a Failure that gives the reason.
  [[nodiscard]] Owned<ibv_mr> pin(const Extent& extent) const;

  // Any locks. Whether the work may use its own segments. Only for a device with vague local errors.
  [[nodiscard]] bool covers(uint32_t zone, const Work& work) const noexcept;

  [[nodiscard]] const Port& port() const noexcept { return port_; }
  [[nodiscard]] ibv_pd* pd() const noexcept { return pd_.get(); }
  [[nodiscard]] KeyTable& keys() const noexcept { return keys_; }

  // Inline data is copied from the segment's address, so it must be a real one.
  [[nodiscard]] bool all_addresses_are_virtual() const noexcept {
    return !has_offsets_.load(std::memory_order_relaxed);
  }

 private:
  const Port& port_;
  KeyTable& keys_;
  bool relaxed_ordering_;
  std::atomic<bool> has_offsets_{false};
  Owned<ibv_pd> pd_;
};

}  // namespace dapple::verbs
