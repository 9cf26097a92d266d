// The functions that post and poll, in the classic and the extended form. An adapter's row picks them.
#pragma once

#include <cstddef>

#include "dapl/transport/work.h"
#include "providers/verbs/port.h"

namespace dapple::verbs {

class CompletionSource;
class QueuePair;

static_assert(sizeof(Segment) == sizeof(ibv_sge) &&
              offsetof(Segment, virtual_address) == offsetof(ibv_sge, addr) &&
              offsetof(Segment, segment_length) == offsetof(ibv_sge, length) &&
              offsetof(Segment, lmr_context) == offsetof(ibv_sge, lkey));

// Drivers only read the list.
inline ibv_sge* scatter_list(const Work& work) noexcept {
  return reinterpret_cast<ibv_sge*>(const_cast<Segment*>(work.segments().data()));
}

inline constexpr int batch_size = 16;

// Reports one batch. With an `event`, it does Source::poll_into.
using PollFunction = bool (*)(CompletionSource& source, DAT_EVENT* event, ibv_cq* cq) noexcept;
// Does Link::start_request.
using StartFunction = void (*)(QueuePair& pair, const Work& work) noexcept;

PollFunction poll_function(Calls calls, const Quirks& quirks) noexcept;
StartFunction start_function(Calls calls, const Quirks& quirks) noexcept;

// Gives the device the pair's next request, of any kind but a bind. Returns an errno value.
int post_request(QueuePair& pair, const Work& work, bool inlined) noexcept;

inline constexpr uint32_t datagram_key = 0x78654321;

}  // namespace dapple::verbs
