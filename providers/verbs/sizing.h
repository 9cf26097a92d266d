// Decisions about queues that follow from what a device reports, and from its family. They call no device.
#pragma once

#include <algorithm>
#include <cerrno>

#include "providers/verbs/hca.h"

namespace dapple::verbs {

// The most segments that any queue of the device takes.
uint32_t segment_limit(const ibv_device_attr& limits, const Quirks& quirks) noexcept;

// One request in this many is signalled. Leaving some unsignalled needs a marker that can be posted, and is
// flushed in its turn, once the queue pair has failed.
uint32_t signal_interval(const Hca& hca, ibv_transport_type transport, ibv_qp_type type,
                         uint32_t depth) noexcept;

struct QueueSizes {
  uint32_t requests;
  uint32_t receives;
  uint32_t inline_size;
};

// No call reports the inline size that a device allows, and some count a queue's limit in blocks of which a
// request takes several. So this asks for less until `create`, which returns an errno value, stops saying
// EINVAL. Held work makes up for a short queue, so depth is given up before inline data.
template <class Create>
int negotiate(QueueSizes& sizes, Create create) {
  constexpr uint32_t shallowest = 16;
  const QueueSizes wanted = sizes;
  while (true) {
    const int cause = create(sizes);
    if (cause != EINVAL) return cause;
    if (sizes.requests > shallowest) {
      sizes.requests /= 2;
    } else if (sizes.receives > shallowest) {
      sizes = {wanted.requests, sizes.receives / 2, sizes.inline_size};
    } else if (sizes.inline_size != 0) {
      sizes = {wanted.requests, wanted.receives, sizes.inline_size / 2};
    } else {
      return cause;
    }
  }
}

}  // namespace dapple::verbs
