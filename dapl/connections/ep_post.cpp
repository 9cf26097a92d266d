#include "dapl/connections/ep_post.h"

#include "base/failure.h"
#include "dapl/connections/ep.h"
#include "dapl/connections/ep_datagrams.h"
#include "dapl/objects/api.h"
#include "dapl/objects/ia.h"

namespace dapple {
namespace {

// Every device takes this much, so its limit need not be looked up.
constexpr uint32_t longest_simple_request = 1U << 20;

// The arguments that all posts share, and their numbers in the client's call.
struct Post {
  Op op;
  DAT_COUNT count;
  const Segment* segments;
  DAT_DTO_COOKIE cookie;
  uint32_t flags;
  int count_position;
  int flags_position;
};

// The general way of every post: check the arguments, copy them into the queue's next Work, and give that to
// the link. `complete` checks and fills in what is particular to the operation.
template <class Complete>
[[gnu::always_inline]] inline DAT_RETURN post(const LockedQueue& queue, const Post& given,
                                              Complete complete) noexcept {
  if (!queue) [[unlikely]]
    return invalid_handle(Ep::role);
  const auto count = static_cast<uint32_t>(given.count);
  if (count > queue->max_segments()) [[unlikely]]
    return invalid_argument(given.count_position);
  if (count != 0 && given.segments == nullptr) [[unlikely]]
    return invalid_argument(given.count_position + 1);
  if ((given.flags & ~known_completion_flags) != 0) [[unlikely]]
    return invalid_argument(given.flags_position);
  if (const DAT_RETURN refusal = given.op == Op::datagram
                                     ? queue->admit_datagram(queue.ep().datagrams() != nullptr)
                                     : queue->admit()) [[unlikely]]
    return refusal;

  Work& work = queue->prepare(given.op, given.cookie, given.flags);
  const uint64_t length = gather(work, given.segments, count);
  if (given.op == Op::receive) {
    queue->start(Op::receive, work);
    return DAT_SUCCESS;
  }
  if (length > longest_simple_request && length > queue.ep().ia().info().max_message_size) [[unlikely]]
    return error(DAT_LENGTH_ERROR);
  if (const DAT_RETURN refusal = complete(work)) [[unlikely]]
    return refusal;
  queue->start(given.op, work);
  return DAT_SUCCESS;
}

constexpr auto nothing_more = [](Work&) { return DAT_RETURN{DAT_SUCCESS}; };

// As in stock, the remote length is ignored: the local segments say how much moves.
DAT_RETURN aim(Work& work, const DAT_RMR_TRIPLET* remote, int position) noexcept {
  if (remote == nullptr) [[unlikely]]
    return invalid_argument(position);
  work.remote_address = remote->virtual_address;
  work.remote_key = remote->rmr_context;
  return DAT_SUCCESS;
}

DAT_RETURN require(bool feature) {
  return feature ? DAT_RETURN{DAT_SUCCESS} : error(DAT_MODEL_NOT_SUPPORTED);
}

// Restates a range of one of the endpoint's own RMRs as a segment of the LMR behind it.
DAT_RETURN resolve_sink(Ep& ep, const DAT_RMR_TRIPLET& sink, Segment& segment) noexcept {
  if (sink.segment_length == 0) return DAT_SUCCESS;
  const KeyTable::Guard guard{ep.ia().keys()};
  const Binding* binding = ep.ia().keys().binding(sink.rmr_context);
  if (binding == nullptr || (binding->extent.rights & remote_write) == 0) {
    return error(DAT_PRIVILEGES_VIOLATION, DAT_PRIVILEGES_RDMA_WRITE);
  }
  if (ep.pz() == nullptr || binding->zone != ep.pz()->number()) return error(DAT_PROTECTION_VIOLATION);
  if (!binding->extent.holds(sink.virtual_address, sink.segment_length)) return invalid_argument(2);
  const Grant& region = *binding->region;
  segment = {binding->extent.real(sink.virtual_address) - region.extent.shift, sink.segment_length,
             region.key};
  return DAT_SUCCESS;
}

// Most posts are of one segment, to a connection with room. For anything else this returns false, having
// changed nothing. The entry points try it under the lock's bias, which needs no call, and then without.
template <Op op, class HeldQueue>
[[gnu::always_inline]] inline bool post_simply(DAT_EP_HANDLE handle, DAT_COUNT count, const Segment* segments,
                                               DAT_DTO_COOKIE cookie, uint32_t flags,
                                               const DAT_RMR_TRIPLET* remote = nullptr) noexcept {
  if (count != 1 || segments == nullptr || (flags & ~known_completion_flags) != 0 ||
      (op == Op::write && remote == nullptr)) [[unlikely]] {
    return false;
  }
  const HeldQueue queue{handle, op == Op::receive ? receive_side : request_side};
  if (!queue || !queue->admits_easily()) [[unlikely]]
    return false;
  const Segment segment = read_segment(*segments);
  if (segment.segment_length == 0 || (op != Op::receive && segment.segment_length > longest_simple_request))
      [[unlikely]]
    return false;

  // A transport may do the whole of a small request on the spot, which then never enters the queue.
  if (Link* link = op != Op::receive ? queue->short_cut() : nullptr) {
    if (op == Op::send ? link->send_at_once(segment, (flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG) != 0)
                       : link->write_at_once(segment, *remote)) {
      queue->complete_at_once(op, cookie, flags, segment.segment_length);
      return true;
    }
  }
  Work& work = queue->prepare(op, cookie, flags);
  set_only_segment(work, segment);
  if (op == Op::write) (void)aim(work, remote, 0);
  queue->start(op, work);
  return true;
}

template <Op op>
[[gnu::noinline]] DAT_RETURN post_message(DAT_EP_HANDLE ep, DAT_COUNT count, const Segment* segments,
                                          DAT_DTO_COOKIE cookie, uint32_t flags) noexcept {
  if (post_simply<op, LockedQueue>(ep, count, segments, cookie, flags)) return DAT_SUCCESS;
  return post({ep, op == Op::receive ? receive_side : request_side},
              {op, count, segments, cookie, flags, 2, 5}, nothing_more);
}

[[gnu::noinline]] DAT_RETURN post_write(DAT_EP_HANDLE ep, DAT_COUNT count, const Segment* segments,
                                        DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote,
                                        uint32_t flags) noexcept {
  if (post_simply<Op::write, LockedQueue>(ep, count, segments, cookie, flags, remote)) return DAT_SUCCESS;
  return post({ep, request_side}, {Op::write, count, segments, cookie, flags, 2, 6},
              [&](Work& work) { return aim(work, remote, 5); });
}

}  // namespace

DAT_RETURN api::ep_post_send(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                             DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags) {
  if (post_simply<Op::send, BiasedQueue>(ep, count, segments, cookie, flags)) return DAT_SUCCESS;
  return post_message<Op::send>(ep, count, segments, cookie, flags);
}

DAT_RETURN api::ep_post_recv(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                             DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags) {
  if (post_simply<Op::receive, BiasedQueue>(ep, count, segments, cookie, flags)) return DAT_SUCCESS;
  return post_message<Op::receive>(ep, count, segments, cookie, flags);
}

DAT_RETURN api::ep_post_rdma_write(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                                   DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote,
                                   DAT_COMPLETION_FLAGS flags) {
  if (post_simply<Op::write, BiasedQueue>(ep, count, segments, cookie, flags, remote)) return DAT_SUCCESS;
  return post_write(ep, count, segments, cookie, remote, flags);
}

DAT_RETURN api::ep_post_rdma_read(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                                  DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote,
                                  DAT_COMPLETION_FLAGS flags) {
  const LockedQueue queue{ep, request_side};
  return post(queue, {Op::read, count, segments, cookie, flags, 2, 6}, [&](Work& work) {
    if (work.segment_count > 1 && work.segment_count > queue.ep().ia().info().max_read_segments) {
      return invalid_argument(2);
    }
    return aim(work, remote, 5);
  });
}

DAT_RETURN api::ep_post_send_with_invalidate(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                                             DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags,
                                             DAT_BOOLEAN invalidate, DAT_RMR_CONTEXT key) {
  if (invalidate == DAT_FALSE) return ep_post_send(ep, count, segments, cookie, flags);
  const LockedQueue queue{ep, request_side};
  return post(queue, {Op::send_invalidate, count, segments, cookie, flags, 2, 5}, [&](Work& work) {
    work.remote_key = key;
    return require(queue.ep().ia().info().invalidation);
  });
}

DAT_RETURN api::ep_post_rdma_read_to_rmr(DAT_EP_HANDLE ep, const DAT_RMR_TRIPLET* sink, DAT_DTO_COOKIE cookie,
                                         const DAT_RMR_TRIPLET* remote, DAT_COMPLETION_FLAGS flags) {
  const LockedQueue queue{ep, request_side};
  return post(queue, {Op::read, 0, nullptr, cookie, flags, 2, 5}, [&](Work& work) {
    if (sink == nullptr) return invalid_argument(2);
    if (const DAT_RETURN refusal = aim(work, remote, 4)) return refusal;
    Segment segment{};
    if (const DAT_RETURN refusal = resolve_sink(queue.ep(), *sink, segment)) return refusal;
    gather(work, &segment, 1);
    return DAT_RETURN{DAT_SUCCESS};
  });
}

DAT_RETURN post_atomic(DAT_EP_HANDLE ep, Atomic atomic, const Segment* result, DAT_DTO_COOKIE cookie,
                       const DAT_RMR_TRIPLET* remote, uint32_t flags) noexcept {
  const int result_position = atomic.op == Op::fetch_add ? 4 : 5;
  const LockedQueue queue{ep, request_side};
  return post(queue, {atomic.op, 1, result, cookie, flags, result_position - 1, result_position + 3},
              [&](Work& work) {
                if (const DAT_RETURN refusal = aim(work, remote, result_position + 2)) return refusal;
                if (work.length < sizeof(uint64_t)) return error(DAT_LENGTH_ERROR);
                if (work.remote_address % sizeof(uint64_t) != 0) return invalid_argument(result_position + 2);
                const Segment word{result->virtual_address, sizeof(uint64_t), result->lmr_context};
                gather(work, &word, 1);
                work.atomic = {atomic.value, atomic.compare};
                return require(queue.ep().ia().info().atomics);
              });
}

DAT_RETURN post_write_immediate(DAT_EP_HANDLE ep, DAT_COUNT count, const Segment* segments,
                                DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote, uint32_t immediate,
                                uint32_t flags) noexcept {
  const LockedQueue queue{ep, request_side};
  return post(queue, {Op::write_immediate, count, segments, cookie, flags, 3, 8}, [&](Work& work) {
    if (const DAT_RETURN refusal = aim(work, remote, 6)) return refusal;
    work.immediate = immediate;
    return require(queue.ep().ia().info().immediate_data);
  });
}

DAT_RETURN post_datagram(DAT_EP_HANDLE ep, DAT_COUNT count, const Segment* segments,
                         const DAT_IB_ADDR_HANDLE* address, DAT_DTO_COOKIE cookie, uint32_t flags) noexcept {
  const LockedQueue queue{ep, request_side};
  return post(queue, {Op::datagram, count, segments, cookie, flags, 3, 7}, [&](Work& work) -> DAT_RETURN {
    if (address == nullptr || !queue.ep().datagrams()->knows(address->ah)) return invalid_argument(5);
    if (work.length > queue.ep().ia().info().mtu) return error(DAT_LENGTH_ERROR);
    work.datagram = {address->ah, address->qpn};
    return DAT_SUCCESS;
  });
}

}  // namespace dapple
