#include "dapl/transport/work_queue.h"

#include <cstring>

namespace dapple {

void WorkQueue::keep_payload(const std::byte* payload) noexcept {
  Work& work = *slot(posted_ - 1);
  std::byte* copy = reinterpret_cast<std::byte*>(&work) + work_stride(1);
  std::memcpy(copy, payload, work.length);
  const Segment segment{reinterpret_cast<uintptr_t>(copy), work.length, 0};
  gather(work, &segment, 1);
  work.flags |= Work::kept_flag;
}

// `op` is the oldest work's, repeated so that it can be a constant.
[[gnu::always_inline]] inline bool WorkQueue::succeed(Op op, uint32_t length, Arrival arrival,
                                                      DAT_EVENT* taker) noexcept {
  const bool plain = op == Op::receive ? arrival.op == Op::send : op == Op::send || op == Op::write;
  if (!plain || !can_report_directly()) [[unlikely]] {
    // Field by field, so that only this branch needs it in memory.
    finish_in_general(DAT_DTO_SUCCESS, {arrival.op, arrival.solicited, arrival.length, arrival.value});
    return false;
  }
  const Work& work = oldest();
  retire_oldest();  // Its slot is not reused while the lock is held.
  return report(op, work.cookie, work.flags, length, arrival.solicited, taker);
}

bool WorkQueue::finish_request(DAT_EVENT* taker) noexcept {
  const Work& work = oldest();
  if (work.op == Op::receive) __builtin_unreachable();
  return succeed(work.op, work.length, {}, taker);
}

bool WorkQueue::finish_receive(Arrival arrival, DAT_EVENT* taker) noexcept {
  count(arrival.op, arrival.length);
  return succeed(Op::receive, arrival.length, arrival, taker);
}

}  // namespace dapple
