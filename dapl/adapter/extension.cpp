// dat_extension_op: unpacks the arguments of each operation that takes a handle.
#include <cstdarg>

#include "base/status.h"
#include "dapl/adapter/counter_queries.h"
#include "dapl/connections/ep_datagrams.h"
#include "dapl/connections/ep_post.h"
#include "dapl/objects/api.h"
#include "dapl/objects/handle.h"

namespace dapple {
namespace {

DAT_RETURN atomic_op(DAT_HANDLE ep, Op op, va_list arguments) {
  Atomic atomic{.op = op, .value = 0, .compare = 0};
  if (op == Op::compare_swap) atomic.compare = va_arg(arguments, DAT_UINT64);
  atomic.value = va_arg(arguments, DAT_UINT64);
  const auto* result = va_arg(arguments, DAT_LMR_TRIPLET*);
  const auto cookie = va_arg(arguments, DAT_DTO_COOKIE);
  const auto* remote = va_arg(arguments, DAT_RMR_TRIPLET*);
  return post_atomic(ep, atomic, result, cookie, remote, va_arg(arguments, unsigned));
}

DAT_RETURN write_immediate_op(DAT_HANDLE ep, va_list arguments) {
  const auto count = va_arg(arguments, DAT_COUNT);
  const auto* segments = va_arg(arguments, DAT_LMR_TRIPLET*);
  const auto cookie = va_arg(arguments, DAT_DTO_COOKIE);
  const auto* remote = va_arg(arguments, DAT_RMR_TRIPLET*);
  const auto immediate = va_arg(arguments, DAT_UINT32);
  return post_write_immediate(ep, count, segments, cookie, remote, immediate, va_arg(arguments, unsigned));
}

DAT_RETURN datagram_op(DAT_HANDLE ep, va_list arguments) {
  const auto count = va_arg(arguments, DAT_COUNT);
  const auto* segments = va_arg(arguments, DAT_LMR_TRIPLET*);
  const auto* address = va_arg(arguments, DAT_IB_ADDR_HANDLE*);
  const auto cookie = va_arg(arguments, DAT_DTO_COOKIE);
  return post_datagram(ep, count, segments, address, cookie, va_arg(arguments, unsigned));
}

DAT_RETURN counters_op(DAT_HANDLE handle, bool print, va_list arguments) {
  const int id = va_arg(arguments, int);
  if (print) return print_counters(handle, id, va_arg(arguments, int) != 0);
  auto* values = va_arg(arguments, DAT_UINT64*);
  return query_counters(handle, id, values, va_arg(arguments, int) != 0);
}

}  // namespace

DAT_RETURN api::handle_extendedop(DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list arguments) {
  switch (op) {
    case DAT_IB_FETCH_AND_ADD_OP: return atomic_op(handle, Op::fetch_add, arguments);
    case DAT_IB_CMP_AND_SWAP_OP: return atomic_op(handle, Op::compare_swap, arguments);
    case DAT_IB_RDMA_WRITE_IMMED_OP: return write_immediate_op(handle, arguments);
    case DAT_IB_UD_SEND_OP: return datagram_op(handle, arguments);
    case DAT_IB_UD_AH_FREE_OP: return free_address_handle(handle, va_arg(arguments, DAT_IB_ADDR_HANDLE*));
    case DAT_IB_UD_CM_FREE_OP: return free_connection_record(handle, va_arg(arguments, DAT_CONTEXT));
    case DAT_IB_QUERY_COUNTERS_OP: return counters_op(handle, false, arguments);
    case DAT_IB_PRINT_COUNTERS_OP: return counters_op(handle, true, arguments);
    case DAT_IB_START_COUNTERS_OP: return run_counters(handle, va_arg(arguments, int), true);
    case DAT_IB_STOP_COUNTERS_OP: return run_counters(handle, va_arg(arguments, int), false);
    default: {
      const Cell* cell = cell_at(handle);
      const bool live = cell != nullptr && cell->magic.load() != Magic::dead;
      return live ? error(DAT_NOT_IMPLEMENTED) : invalid_handle(DAT_INVALID_HANDLE1);
    }
  }
}

}  // namespace dapple
