// RMRs. Every bind makes a fresh grant, and destroying a grant is what ends access through its key. That
// needs no queue pair, so it works alike for a rebind, an unbind, a remote invalidation and a free.
#pragma once

#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "dapl/transport.h"
#include "providers/verbs/owned.h"

namespace dapple::verbs {

class Domain;
class MemoryWindow;

struct Grant {
  const MemoryWindow* window = nullptr;
  const Link* link = nullptr;  // That a type 2 window is bound through.
  Owned<ibv_mr> registration;  // Of just these bytes, where the LMR's own will not do.
  Owned<ibv_mw> mw;            // Null if the registration itself is what the peer is given.
  ibv_mw_bind_info target{};
};

// A domain's grants, by key. Any locks.
class Grants {
 public:
  // The peer has invalidated `key`.
  void revoke(uint32_t key) noexcept;
  // A queue pair cannot be destroyed while windows are bound through it.
  void revoke_all(const Link& link) noexcept;

 private:
  friend MemoryWindow;
  std::mutex mutex_;
  std::unordered_map<uint32_t, Grant> by_key_;
};

class MemoryWindow final : public Window {
 public:
  MemoryWindow(Domain& domain, bool one_link) : domain_{domain}, one_link_{one_link} {}
  ~MemoryWindow() override;

  void prepare(const Binding& binding) override;
  uint32_t next_key() override { return next_key_; }
  void abandon(uint32_t key) noexcept override;

  // [queue] What a link must post for a prepared bind. No `mw` means nothing.
  struct Step {
    ibv_mw* mw = nullptr;
    ibv_mw_bind_info target{};
  };
  Step begin(const Binding& binding, const Link& link) noexcept;
  // [queue] The bind has been made, so the previous one ends.
  void commit(const Binding& binding) noexcept;

 private:
  [[nodiscard]] Grant make_grant(const Binding& binding) const;
  void drop(uint32_t key) noexcept;

  Domain& domain_;
  bool one_link_;
  uint32_t next_key_ = 0;
  // Under the mutex of the domain's grants.
  std::optional<uint32_t> bound_;
  std::vector<uint32_t> prepared_;
};

}  // namespace dapple::verbs
