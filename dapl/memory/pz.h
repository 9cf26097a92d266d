#pragma once

#include <memory>

#include "dapl/objects/object.h"
#include "dapl/transport/transport.h"

namespace dapple {

class Pz final : public Object {
 public:
  static constexpr DAT_HANDLE_TYPE type = DAT_HANDLE_TYPE_PZ;
  static constexpr DAT_RETURN_SUBTYPE role = DAT_INVALID_HANDLE_PZ;

  explicit Pz(Ia& ia);

  // Shared because, as in stock, an SRQ does not keep its PZ from being freed.
  [[nodiscard]] const std::shared_ptr<Zone>& zone() const noexcept { return zone_; }
  [[nodiscard]] uint32_t number() const noexcept { return number_; }
  [[nodiscard]] DAT_PZ_PARAM describe() const noexcept;

 private:
  std::shared_ptr<Zone> zone_;
  uint32_t number_;
};

}  // namespace dapple
