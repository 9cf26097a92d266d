#pragma once

#include "dapl/memory/pz.h"
#include "dapl/objects/object.h"
#include "dapl/objects/record.h"
#include "dapl/transport/transport.h"

namespace dapple {

inline constexpr uint32_t known_rights =
    local_read | remote_read | local_write | remote_write | remote_atomic;

// Registered memory. Destruction ends all access to it, local and remote.
class Lmr final : public Object {
 public:
  static constexpr DAT_HANDLE_TYPE type = DAT_HANDLE_TYPE_LMR;
  static constexpr DAT_RETURN_SUBTYPE role = DAT_INVALID_HANDLE_LMR;

  // `extent` has the rights as the client gave them.
  Lmr(Ia& ia, Pz& pz, const Extent& extent, DAT_MEM_TYPE memory_type, DAT_REGION_DESCRIPTION description);
  ~Lmr() override;

  Grant& grant() noexcept { return grant_; }
  [[nodiscard]] bool has_bindings() const noexcept;
  [[nodiscard]] DAT_LMR_PARAM describe() const noexcept;

 private:
  Use<Pz> pz_;
  uint32_t given_rights_;
  DAT_MEM_TYPE memory_type_;
  DAT_REGION_DESCRIPTION description_;
  char cookie_[DAT_LMR_COOKIE_SIZE] = {};
  Grant grant_;
  Recorded<record::Region> entry_{record_of(ia()), handle()};
};

}  // namespace dapple
