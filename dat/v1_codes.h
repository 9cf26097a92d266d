// Return codes in DAT 1.2, whose subtypes are those of 2.0 with two left out.
#pragma once

#include <dat2/udat.h>

namespace dapple::v1 {

// It spills into the class bits, and so is a whole code rather than a type.
inline constexpr DAT_RETURN not_implemented = 0xFFFF0000;

DAT_RETURN renumber(DAT_RETURN code);

// Success and an empty queue, the codes of the data path, need no change.
inline DAT_RETURN to_v1(DAT_RETURN code) {
  return code == DAT_SUCCESS || code == DAT_QUEUE_EMPTY ? code : renumber(code);
}

// What is no code in DAT 1.2 becomes no code in 2.0.
DAT_RETURN from_v1(DAT_RETURN code);

}  // namespace dapple::v1
