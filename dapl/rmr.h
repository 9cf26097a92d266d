#pragma once

#include <list>
#include <memory>

#include "dapl/bind.h"
#include "dapl/lmr.h"

namespace dapple {

class Ep;

// A window onto part of an LMR.
class Rmr final : public Object {
 public:
  static constexpr DAT_HANDLE_TYPE type = DAT_HANDLE_TYPE_RMR;
  static constexpr DAT_RETURN_SUBTYPE role = DAT_INVALID_HANDLE_RMR;

  Rmr(Ia& ia, Pz& pz, DAT_RMR_SCOPE scope);
  ~Rmr() override;

  [[nodiscard]] Pz& pz() const noexcept { return *pz_; }
  // `lmr` is null for an unbind.
  DAT_RETURN bind(Ep& ep, Lmr* lmr, const Segment& segment, const Extent& extent, DAT_RMR_COOKIE cookie,
                  uint32_t flags, DAT_RMR_CONTEXT& key);
  // Binds finish on the data path. This lets go of the LMRs of those that are no longer in force.
  void settle() noexcept;
  [[nodiscard]] DAT_RMR_PARAM describe() noexcept;

 private:
  struct Attempt {
    std::shared_ptr<Bind> bind;
    Use<Lmr> lmr;
    DAT_EP_HANDLE ep;
    uint64_t number;
    // Binds on different endpoints take effect in any order. Only one after this number surely replaces it.
    uint64_t last_rival;
  };

  Use<Pz> pz_;
  DAT_RMR_SCOPE scope_;
  std::list<Attempt> attempts_;  // Oldest first.
  uint64_t binds_posted_ = 0;
  std::unique_ptr<Window> window_;
};

}  // namespace dapple
