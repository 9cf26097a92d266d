// The names of events, statuses and operations, for people to read.
#pragma once

#include <dat2/udat.h>

#include "dapl/transport/work.h"

namespace dapple {

// Knows the events of connections and the asynchronous ones.
const char* name_of(DAT_EVENT_NUMBER event) noexcept;
const char* name_of(DAT_DTO_COMPLETION_STATUS status) noexcept;

constexpr const char* described(Op op) noexcept {
  switch (op) {
    case Op::send:
    case Op::send_invalidate: return "a send";
    case Op::write: return "an RDMA write";
    case Op::write_immediate: return "an RDMA write with immediate data";
    case Op::read: return "an RDMA read";
    case Op::fetch_add:
    case Op::compare_swap: return "an atomic operation";
    case Op::bind: return "a bind";
    case Op::datagram: return "a datagram";
    case Op::receive: return "a receive";
    default: return "a request";
  }
}

}  // namespace dapple
