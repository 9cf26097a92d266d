// Everything that runs for each message, in one file so that it inlines.
#include "providers/verbs/data_path.h"

#include <array>

#include "base/cancellation.h"
#include "providers/verbs/completion_source.h"
#include "providers/verbs/queue_pair.h"

namespace dapple::verbs {
namespace {

constexpr int batch_size = 16;

// The two forms of a completion. The extended one fetches only the fields that are asked for.
struct ClassicCompletion {
  const ibv_wc& wc;

  [[nodiscard]] WorkId id() const noexcept { return {wc.wr_id}; }
  [[nodiscard]] ibv_wc_status status() const noexcept { return wc.status; }
  [[nodiscard]] uint32_t syndrome() const noexcept { return wc.vendor_err; }
  [[nodiscard]] uint32_t length() const noexcept { return wc.byte_len; }
  [[nodiscard]] unsigned flags() const noexcept { return wc.wc_flags; }
  [[nodiscard]] uint32_t value() const noexcept { return wc.imm_data; }
  [[nodiscard]] uint32_t queue_number() const noexcept { return wc.qp_num; }
};

struct ExtendedCompletion {
  ibv_cq_ex* cq;

  [[nodiscard]] WorkId id() const noexcept { return {cq->wr_id}; }
  [[nodiscard]] ibv_wc_status status() const noexcept { return cq->status; }
  [[nodiscard]] uint32_t syndrome() const noexcept { return ibv_wc_read_vendor_err(cq); }
  [[nodiscard]] uint32_t length() const noexcept { return ibv_wc_read_byte_len(cq); }
  [[nodiscard]] unsigned flags() const noexcept { return ibv_wc_read_wc_flags(cq); }
  [[nodiscard]] uint32_t value() const noexcept { return ibv_wc_read_imm_data(cq); }
  [[nodiscard]] uint32_t queue_number() const noexcept { return ibv_wc_read_qp_num(cq); }
};

// In the order of Op.
constexpr std::array opcodes{
    IBV_WR_SEND,      IBV_WR_SEND_WITH_INV,        IBV_WR_RDMA_WRITE,         IBV_WR_RDMA_WRITE_WITH_IMM,
    IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WR_BIND_MW,
    IBV_WR_SEND};
static_assert(opcodes.size() == static_cast<size_t>(Op::receive));

}  // namespace

// A friend of the queue pair and of the completion source.
struct DataPath {
  template <class Completion>
  [[gnu::always_inline]] static void report(CompletionSource& source, Completion completion) noexcept {
    const WorkId id = completion.id();
    if (completion.status() == IBV_WC_SUCCESS) [[likely]] {
      if (id.kind() == WorkId::request)
        return source.pairs_[id.slot()]->finish_requests_before(id.number() + 1);
      if (id.kind() == WorkId::receive) return deliver(*source.pairs_[id.slot()], completion);
    }
    report_other(source, completion);
  }

  template <class Completion>
  [[gnu::always_inline]] static void deliver(QueuePair& pair, Completion completion) noexcept {
    // A completion does not say whether it was solicited: the device applied that when it chose whom to wake.
    Arrival arrival{.op = pair.receive_.op, .solicited = true, .length = completion.length()};
    const unsigned flags = completion.flags();
    if ((flags & pair.receive_.unusual_flags) != 0 || pair.receive_.holding) [[unlikely]] {
      return pair.deliver_unusual(arrival, flags, completion.value());
    }
    pair.receive_.queue.finish_receive(arrival);
  }

  template <class Completion>
  [[gnu::noinline]] static void report_other(CompletionSource& source, Completion completion) noexcept {
    const WorkId id = completion.id();
    const bool shared = id.kind() == WorkId::shared_receive;
    QueuePair* pair = shared ? source.sharer(completion.queue_number()) : source.pairs_[id.slot()];
    if (pair == nullptr || (shared && !pair->claim(id.number()))) return;
    if (completion.status() != IBV_WC_SUCCESS)
      return pair->failed(id, completion.status(), completion.syndrome());
    if (shared) return deliver(*pair, completion);
    pair->own_work_finished(id);
  }

  static bool poll_classic(CompletionSource& source, ibv_cq* cq) noexcept {
    std::array<ibv_wc, batch_size> batch;
    const int count = ibv_poll_cq(cq, batch_size, batch.data());
    for (int index = 0; index < count; ++index) {
      report(source, ClassicCompletion{batch[static_cast<size_t>(index)]});
    }
    return count == batch_size;
  }

  template <bool next_poll_ends_batch>
  static bool poll_extended(CompletionSource& source, ibv_cq* plain) noexcept {
    auto* cq = reinterpret_cast<ibv_cq_ex*>(plain);
    ibv_poll_cq_attr attributes{};
    if (ibv_start_poll(cq, &attributes) != 0) return false;
    for (int count = 1;; ++count) {
      report(source, ExtendedCompletion{cq});
      if (count == batch_size) break;
      if (ibv_next_poll(cq) != 0) {
        if (!next_poll_ends_batch) ibv_end_poll(cq);
        return false;
      }
    }
    ibv_end_poll(cq);
    return true;
  }

  // Suppressed requests go unsignalled, but for one in every few, whose completion reports the others.
  [[gnu::always_inline]] static unsigned flags_for(QueuePair::RequestSide& side, const Work& work) noexcept {
    if (work.flags == 0) [[likely]] {
      side.signalled = side.issued + 1;
      return IBV_SEND_SIGNALED;
    }
    unsigned flags = 0;
    if (!work.suppressed() || side.issued + 1 - side.signalled >= side.signal_interval) {
      side.signalled = side.issued + 1;
      flags = IBV_SEND_SIGNALED;
    }
    if (work.solicited()) flags |= IBV_SEND_SOLICITED;
    if (work.fenced()) flags |= IBV_SEND_FENCE;
    return flags;
  }

  [[gnu::always_inline]] static bool fits_inline(const QueuePair& pair, const Work& work) noexcept {
    return work.length <= pair.request_.inline_size && pair.domain_.all_addresses_are_virtual();
  }

  [[gnu::always_inline]] static uint64_t next_id(const QueuePair::RequestSide& side) noexcept {
    return side.id | uint64_t{side.issued} << 32;
  }

  static int post_classic(QueuePair& pair, const Work& work) noexcept {
    ibv_send_wr request;  // Drivers read only the fields that the opcode calls for.
    request.wr_id = next_id(pair.request_);
    request.next = nullptr;
    request.sg_list = scatter_list(work);
    request.num_sge = work.segment_count;
    request.opcode = opcodes[static_cast<size_t>(work.op)];
    request.send_flags = flags_for(pair.request_, work);
    request.imm_data = work.op == Op::send_invalidate ? work.remote_key : work.immediate;
    if (work.op == Op::fetch_add || work.op == Op::compare_swap) {
      const bool adds = work.op == Op::fetch_add;
      request.wr.atomic = {.remote_addr = work.remote_address,
                           .compare_add = adds ? work.atomic.value : work.atomic.compare,
                           .swap = work.atomic.value,
                           .rkey = work.remote_key};
    } else {
      if (work.op == Op::datagram) {
        request.wr.ud = {.ah = static_cast<ibv_ah*>(work.datagram.address_handle),
                         .remote_qpn = work.datagram.queue_number,
                         .remote_qkey = datagram_key};
      } else {
        request.wr.rdma = {.remote_addr = work.remote_address, .rkey = work.remote_key};
      }
      if (work.op != Op::read && work.length != 0 && fits_inline(pair, work))
        request.send_flags |= IBV_SEND_INLINE;
    }
    ibv_send_wr* refused = nullptr;
    return ibv_post_send(pair.qp_.get(), &request, &refused);
  }

  // The common operations, with one segment. For the rest the builder calls save nothing.
  [[gnu::always_inline]] static int post_extended(QueuePair& pair, const Work& work) noexcept {
    if (work.segment_count != 1 || (work.op != Op::send && work.op != Op::write && work.op != Op::read)) {
      return post_classic(pair, work);
    }
    ibv_qp_ex* qp = pair.request_.builder;
    ibv_wr_start(qp);
    qp->wr_id = next_id(pair.request_);
    qp->wr_flags = flags_for(pair.request_, work);
    const Segment& segment = work.segments().front();
    // Soft-RoCE takes inline data only if this flag says so too.
    const bool inlined = work.op != Op::read && fits_inline(pair, work);
    if (inlined) qp->wr_flags |= IBV_SEND_INLINE;
    if (work.op == Op::send) {
      ibv_wr_send(qp);
    } else if (work.op == Op::write) {
      ibv_wr_rdma_write(qp, work.remote_key, work.remote_address);
    } else {
      ibv_wr_rdma_read(qp, work.remote_key, work.remote_address);
    }
    if (inlined) {
      ibv_wr_set_inline_data(qp, reinterpret_cast<void*>(segment.virtual_address), segment.segment_length);
    } else {
      ibv_wr_set_sge(qp, segment.lmr_context, segment.virtual_address, segment.segment_length);
    }
    return ibv_wr_complete(qp);
  }

  template <Calls calls>
  [[gnu::always_inline]] static int post(QueuePair& pair, const Work& work) noexcept {
    return calls == Calls::extended ? post_extended(pair, work) : post_classic(pair, work);
  }

  template <Calls calls>
  static int post_uncancelled(QueuePair& pair, const Work& work) noexcept {
    const NoCancellation no_cancellation;
    return post<calls>(pair, work);
  }
};

PollFunction poll_function(Calls calls, const Quirks& quirks) noexcept {
  if (calls == Calls::classic) return DataPath::poll_classic;
  return quirks.next_poll_ends_batch ? DataPath::poll_extended<true> : DataPath::poll_extended<false>;
}

PostFunction post_function(Calls calls, const Quirks& quirks) noexcept {
  if (calls == Calls::classic) {
    return quirks.posts_by_system_call ? DataPath::post_uncancelled<Calls::classic> : DataPath::post_classic;
  }
  return quirks.posts_by_system_call ? DataPath::post_uncancelled<Calls::extended>
                                     : DataPath::post<Calls::extended>;
}

void QueuePair::start_request(const Work& work) noexcept {
  RequestSide& side = request_;
  if (side.issued - side.queue.finished() >= side.direct_depth || work.op == Op::bind) [[unlikely]] {
    return start_held_request();
  }
  side.source.tend();
  const Sequence signalled = side.signalled;
  if (side.post(*this, work) != 0) [[unlikely]] {
    side.signalled = signalled;
    return start_held_request();
  }
  ++side.issued;
}

void QueuePair::start_receive(const Work& work) noexcept {
  ReceiveSide& side = receive_;
  if (side.issued - side.queue.finished() >= side.depth) [[unlikely]] {
    side.holding = true;
    return side.source.tend_soon();
  }
  ibv_recv_wr request{
      .wr_id = side.id, .next = nullptr, .sg_list = scatter_list(work), .num_sge = work.segment_count};
  ibv_recv_wr* refused;
  ++side.issued;
  if (const int cause = ibv_post_recv(qp_.get(), &request, &refused)) [[unlikely]] {
    receive_refused(cause);
  }
}

void CompletionSource::poll() noexcept {
  polled_.store(true, std::memory_order_relaxed);
  if (only_cq_ != nullptr) [[likely]] {
    poll_(*this, only_cq_);
  } else {
    poll_in_general();
  }
}

}  // namespace dapple::verbs
