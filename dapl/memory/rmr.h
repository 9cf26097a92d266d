#pragma once

#include <memory>
#include <vector>

#include "dapl/memory/pz.h"

namespace dapple {

// A window onto part of an LMR. Its binds are requests of an endpoint: see connections/ep_bind.cpp.
class Rmr final : public Object {
 public:
  static constexpr DAT_HANDLE_TYPE type = DAT_HANDLE_TYPE_RMR;
  static constexpr DAT_RETURN_SUBTYPE role = DAT_INVALID_HANDLE_RMR;

  Rmr(Ia& ia, Pz& pz, DAT_RMR_SCOPE scope) : Object{ia, type}, pz_{&pz}, scope_{scope} {}
  ~Rmr() override;

  [[nodiscard]] Pz& pz() const noexcept { return *pz_; }
  // Gives the binding its key. The caller holds the binding's queue lock, and posts it on that link next.
  void prepare(const std::shared_ptr<Binding>& binding, uint32_t link);
  [[nodiscard]] DAT_RMR_PARAM describe() const noexcept;

 private:
  Use<Pz> pz_;
  DAT_RMR_SCOPE scope_;
  Window window_;
  std::vector<std::shared_ptr<Binding>> bindings_;  // Oldest first. Some may have ended.
};

}  // namespace dapple
