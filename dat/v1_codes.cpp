#include "dat/v1_codes.h"

#include <initializer_list>

namespace dapple::v1 {
namespace {

constexpr DAT_RETURN first_gap = DAT_INVALID_HANDLE_CSP;
constexpr DAT_RETURN second_gap = DAT_INVALID_STATE_SRQ_SHUTDOWN;
constexpr DAT_RETURN unassigned_type = 0x3FFE0000;

DAT_RETURN older_type(DAT_RETURN type) {
  switch (type) {
    case DAT_RESERVED_LMR: return DAT_INVALID_PARAMETER;
    case DAT_PORT_IN_USE: return DAT_CONN_QUAL_IN_USE;
    case DAT_COMM_NOT_SUPPORTED: return DAT_MODEL_NOT_SUPPORTED;
    default: return type <= DAT_CONN_QUAL_UNAVAILABLE ? type : DAT_RETURN{DAT_INTERNAL_ERROR};
  }
}

DAT_RETURN older_subtype(DAT_RETURN subtype) {
  if (subtype == first_gap) return DAT_NO_SUBTYPE;
  if (subtype == second_gap) subtype = DAT_INVALID_STATE_SRQ_ERROR;
  return subtype - (subtype > first_gap ? 1 : 0) - (subtype > second_gap ? 1 : 0);
}

DAT_RETURN class_of(DAT_RETURN code) { return code & (DAT_CLASS_ERROR | DAT_CLASS_WARNING); }

}  // namespace

DAT_RETURN renumber(DAT_RETURN code) {
  if (DAT_GET_TYPE(code) == DAT_NOT_IMPLEMENTED) return not_implemented;
  return class_of(code) | older_type(DAT_GET_TYPE(code)) | older_subtype(DAT_GET_SUBTYPE(code));
}

DAT_RETURN from_v1(DAT_RETURN code) {
  DAT_RETURN type = DAT_GET_TYPE(code);
  if (type > DAT_CONN_QUAL_UNAVAILABLE && type != DAT_NOT_IMPLEMENTED) type = unassigned_type;
  DAT_RETURN subtype = DAT_GET_SUBTYPE(code);
  for (const DAT_RETURN gap : {first_gap, second_gap}) {
    if (subtype >= gap && subtype < DAT_SUBTYPE_MASK) ++subtype;
  }
  return class_of(code) | type | subtype;
}

}  // namespace dapple::v1
