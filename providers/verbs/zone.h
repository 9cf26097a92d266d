// A protection domain and its registered memory.
#pragma once

#include <optional>

#include "dapl/transport/transport.h"
#include "providers/verbs/loopback.h"
#include "providers/verbs/offsets.h"
#include "providers/verbs/own_pages.h"
#include "providers/verbs/port.h"

namespace dapple::verbs {

// The verbs access flags for the remote ones of these rights.
unsigned remote_access(uint32_t rights) noexcept;

// A region's publication.
struct MemoryRegion final : Publication {
  ~MemoryRegion() override {
    if (offsets != nullptr) offsets->remove(numbered_from_zero->lkey);
  }

  Owned<ibv_mr> mr;  // By real addresses.
  Owned<ibv_mr> numbered_from_zero;
  Offsets* offsets = nullptr;  // That know of the latter.
  bool takes_windows = false;
};

class Domain final : public Zone {
 public:
  Domain(const Port& port, KeyTable& keys, bool relaxed_ordering);

  std::unique_ptr<Publication> publish(Grant& grant) override;
  std::unique_ptr<SharedQueue> create_shared_queue(uint32_t depth, uint32_t max_segments) override;
  std::optional<uint64_t> apply_atomic(const Work& atomic) noexcept override {
    return loopback_.apply(atomic);
  }

  // [queue] Carries out a bind, or a peer's invalidation, once the device has.
  void bind(Binding& binding) const noexcept;
  void invalidate(uint32_t key) const noexcept;
  // [all] A queue pair cannot be destroyed while windows are bound through it.
  void withdraw_from(uint32_t link) const noexcept;

  // Throws a Failure that gives the reason.
  [[nodiscard]] Owned<ibv_mr> pin(const Extent& extent, bool for_windows = false) const;

  // Any locks.
  [[nodiscard]] bool needs_adapting(const Segment& only) const noexcept {
    return offsets_.may_hold(only.lmr_context);
  }
  [[nodiscard]] DeviceWork adapt(const Work& work) const noexcept;

  // Any locks. Whether the work may use its own segments.
  [[nodiscard]] bool covers(uint32_t zone, const Work& work) const noexcept;

  [[nodiscard]] const Port& port() const noexcept { return port_; }
  [[nodiscard]] ibv_pd* pd() const noexcept { return pd_.get(); }
  [[nodiscard]] const Shared<ibv_pd>& shared_pd() const noexcept { return pd_; }
  [[nodiscard]] KeyTable& keys() const noexcept { return keys_; }

 private:
  [[nodiscard]] Owned<ibv_mr> try_to_pin(const Extent& extent, bool for_windows) const;

  const Port& port_;
  KeyTable& keys_;
  bool relaxed_ordering_;
  Offsets offsets_;
  Shared<ibv_pd> pd_;
  std::optional<OwnPages> nothing_;  // What work of no bytes names, on a device that needs a segment.
  Loopback loopback_{port_, pd(), nullptr};
};

}  // namespace dapple::verbs
