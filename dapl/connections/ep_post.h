// The posts that dat_extension_op offers. Errors number the arguments as that call has them.
#pragma once

#include <dat2/dat_ib_extensions.h>

#include "dapl/transport/work.h"

namespace dapple {

struct Atomic {
  Op op;
  uint64_t value;
  uint64_t compare;
};

DAT_RETURN post_atomic(DAT_EP_HANDLE ep, Atomic atomic, const Segment* result, DAT_DTO_COOKIE cookie,
                       const DAT_RMR_TRIPLET* remote, uint32_t flags) noexcept;

DAT_RETURN post_write_immediate(DAT_EP_HANDLE ep, DAT_COUNT count, const Segment* segments,
                                DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote, uint32_t immediate,
                                uint32_t flags) noexcept;

DAT_RETURN post_datagram(DAT_EP_HANDLE ep, DAT_COUNT count, const Segment* segments,
                         const DAT_IB_ADDR_HANDLE* address, DAT_DTO_COOKIE cookie, uint32_t flags) noexcept;

}  // namespace dapple
