// A binding's publication. Each has a window or a registration of its own, and destroying that is what ends
// access through its key. That needs no queue pair, so it works alike for a rebind, an unbind, an
// invalidation and a free.
#pragma once

#include "providers/verbs/zone.h"

namespace dapple::verbs {

class MemoryWindow final : public Publication {
 public:
  MemoryWindow(const Domain& domain, Grant& binding);

  void withdraw() noexcept override {
    mw_.reset();
    registration_.reset();
  }

  // What a link must post for the bind. A null window means nothing.
  [[nodiscard]] ibv_mw* mw() const noexcept { return mw_.get(); }
  [[nodiscard]] const ibv_mw_bind_info& target() const noexcept { return target_; }

 private:
  Owned<ibv_mr> registration_;  // Of just these bytes, where the LMR's own will not do.
  Owned<ibv_mw> mw_;            // Null if the registration itself is what the peer is given.
  ibv_mw_bind_info target_{};
};

}  // namespace dapple::verbs
