#pragma once

#include <sys/random.h>

#include "base/failure.h"

namespace dapple::net {

// From the kernel. Throws a Failure.
template <class Value>
Value random_value() {
  Value value{};
  if (getentropy(&value, sizeof value) != 0) throw_exhausted("getentropy");
  return value;
}

}  // namespace dapple::net
