#pragma once

#include "base/random.h"

namespace dapple::net {

// From the kernel. Throws a Failure.
template <class Value>
Value random_value() {
  Value value{};
  fill_randomly(&value, sizeof value);
  return value;
}

}  // namespace dapple::net
