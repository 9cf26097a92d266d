// Building DAT_RETURN values.
#pragma once

#include <dat2/udat.h>

namespace dapple {

constexpr DAT_RETURN error(DAT_RETURN_TYPE type, DAT_RETURN_SUBTYPE subtype = DAT_NO_SUBTYPE) {
  return DAT_CLASS_ERROR | static_cast<DAT_RETURN>(type) | static_cast<DAT_RETURN>(subtype);
}

// A code without the error class. Stock returns some this way, and clients compare them with ==.
constexpr DAT_RETURN bare(DAT_RETURN_TYPE type) { return static_cast<DAT_RETURN>(type); }

// `position` counts from 1. DAT has subtypes for the first ten arguments only.
constexpr DAT_RETURN invalid_argument(int position) {
  return error(DAT_INVALID_PARAMETER, position <= 10
                                          ? static_cast<DAT_RETURN_SUBTYPE>(DAT_INVALID_ARG1 + position - 1)
                                          : DAT_NO_SUBTYPE);
}

constexpr DAT_RETURN invalid_handle(DAT_RETURN_SUBTYPE role) { return error(DAT_INVALID_HANDLE, role); }
constexpr DAT_RETURN invalid_state(DAT_RETURN_SUBTYPE state) { return error(DAT_INVALID_STATE, state); }

constexpr DAT_RETURN out_of(DAT_RETURN_SUBTYPE resource) {
  return error(DAT_INSUFFICIENT_RESOURCES, resource);
}

}  // namespace dapple
