#pragma once

#include "base/failure.h"

namespace dapple::net {

// For a step that acquires something, in a caller that cannot throw. A Failure is logged.
template <class Step>
[[nodiscard]] bool succeeds(Step&& step) noexcept {
  return guarded([&] {
           step();
           return DAT_RETURN{DAT_SUCCESS};
         }) == DAT_SUCCESS;
}

}  // namespace dapple::net
