// Everything that runs for each message, in one file so that it inlines.
#include "providers/verbs/data_path.h"

#include <pthread.h>

#include <array>

#include "providers/verbs/completion_source.h"
#include "providers/verbs/queue_pair.h"

namespace dapple::verbs {
namespace {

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
  // Returns whether the completion has been handed over in `event`, which may be null.
  template <class Completion>
  [[gnu::always_inline]] static bool report(CompletionSource& source, Completion completion,
                                            DAT_EVENT* event = nullptr) noexcept {
    const WorkId id = completion.id();
    if (completion.status() == IBV_WC_SUCCESS) [[likely]] {
      if (id.kind() == WorkId::request) {
        WorkQueue& queue = source.pairs_[id.slot()]->request_.queue;
        if (queue.finished() == id.number()) [[likely]]
          return queue.finish_request(event);
      }
      if (id.kind() == WorkId::receive) return deliver(*source.pairs_[id.slot()], completion, event);
    }
    report_other(source, completion);
    return false;
  }

  template <class Completion>
  [[gnu::always_inline]] static bool deliver(QueuePair& pair, Completion completion,
                                             DAT_EVENT* event = nullptr) noexcept {
    const unsigned flags = completion.flags();
    if (((flags | QueuePair::every_completion) & pair.receive_.unusual_flags) != 0) [[unlikely]] {
      pair.deliver_unusual(completion.length(), flags, completion.value());
      return false;
    }
    // A completion does not say whether it was solicited: the device applied that when it chose whom to wake.
    return pair.receive_.queue.finish_receive(
        {.op = Op::send, .solicited = true, .length = completion.length()}, event);
  }

  template <class Completion>
  [[gnu::noinline]] static void report_other(CompletionSource& source, Completion completion) noexcept {
    const WorkId id = completion.id();
    const bool shared = id.kind() == WorkId::shared_receive;
    QueuePair* pair = shared ? source.sharer(completion.queue_number()) : source.pairs_[id.slot()];
    if (pair == nullptr || (shared && !pair->claim(id.number()))) return;
    if (completion.status() != IBV_WC_SUCCESS)
      return pair->failed(id, completion.status(), completion.syndrome());
    shared ? (void)deliver(*pair, completion) : pair->own_work_finished(id);
  }

  [[gnu::flatten]] static bool poll_classic(CompletionSource& source, DAT_EVENT* event, ibv_cq* cq) noexcept {
    const int count = ibv_poll_cq(cq, batch_size, source.batch_.data());
    if (count == 1) return report(source, ClassicCompletion{source.batch_.front()}, event);
    return count > 1 && report_batch(source, event, count);
  }

  [[gnu::noinline]] static bool report_batch(CompletionSource& source, DAT_EVENT* event, int count) noexcept {
    source.batch_was_full_ = count == batch_size;
    const bool handed_over = report(source, ClassicCompletion{source.batch_.front()}, event);
    for (const ibv_wc& wc : std::span{source.batch_}.subspan(1, static_cast<size_t>(count - 1)))
      report(source, ClassicCompletion{wc});
    return handed_over;
  }

  template <bool next_poll_ends_batch>
  [[gnu::flatten]] static bool poll_extended(CompletionSource& source, DAT_EVENT* event,
                                             ibv_cq* plain) noexcept {
    auto* cq = reinterpret_cast<ibv_cq_ex*>(plain);
    ibv_poll_cq_attr attributes{};
    if (ibv_start_poll(cq, &attributes) != 0) return false;
    const bool handed_over = report(source, ExtendedCompletion{cq}, event);
    for (int count = 1; count != batch_size; ++count) {
      if (ibv_next_poll(cq) != 0) {
        if (!next_poll_ends_batch) ibv_end_poll(cq);
        return handed_over;
      }
      report(source, ExtendedCompletion{cq});
    }
    ibv_end_poll(cq);
    source.batch_was_full_ = true;
    return handed_over;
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

  [[gnu::always_inline]] static uint64_t next_id(const QueuePair::RequestSide& side) noexcept {
    return side.id | uint64_t{side.issued} << 32;
  }

  // `op` is the work's, and a constant in the common cases.
  [[gnu::always_inline]] static int post_classic(QueuePair& pair, const Work& work, Op op,
                                                 bool inlined) noexcept {
    ibv_send_wr request;  // Drivers read only the fields that the opcode calls for.
    request.wr_id = next_id(pair.request_);
    request.next = nullptr;
    request.sg_list = scatter_list(work);
    request.num_sge = work.segment_count;
    request.opcode = opcodes[static_cast<size_t>(op)];
    request.send_flags = flags_for(pair.request_, work);
    request.imm_data = op == Op::send_invalidate ? work.remote_key : work.immediate;
    if (op == Op::fetch_add || op == Op::compare_swap) {
      const bool adds = op == Op::fetch_add;
      request.wr.atomic = {.remote_addr = work.remote_address,
                           .compare_add = adds ? work.atomic.value : work.atomic.compare,
                           .swap = work.atomic.value,
                           .rkey = work.remote_key};
    } else {
      if (op == Op::datagram) {
        request.wr.ud = {.ah = static_cast<ibv_ah*>(work.datagram.address_handle),
                         .remote_qpn = work.datagram.queue_number,
                         .remote_qkey = datagram_key};
      } else {
        request.wr.rdma = {.remote_addr = work.remote_address, .rkey = work.remote_key};
      }
      if (inlined) request.send_flags |= IBV_SEND_INLINE;
    }
    ibv_send_wr* refused;
    return ibv_post_send(pair.qp_.get(), &request, &refused);
  }

  [[gnu::always_inline]] static void name_operation(ibv_qp_ex* qp, const Work& work, Op op) noexcept {
    if (op == Op::send) return ibv_wr_send(qp);
    if (op == Op::write) return ibv_wr_rdma_write(qp, work.remote_key, work.remote_address);
    ibv_wr_rdma_read(qp, work.remote_key, work.remote_address);
  }

  // For a send, write or read of one segment. For the rest the builder calls save nothing.
  [[gnu::always_inline]] static int post_extended(QueuePair& pair, const Work& work, Op op,
                                                  bool inlined) noexcept {
    ibv_qp_ex* qp = pair.request_.builder;
    ibv_wr_start(qp);
    qp->wr_id = next_id(pair.request_);
    qp->wr_flags = flags_for(pair.request_, work);
    const ibv_sge& segment = *scatter_list(work);
    if (inlined) {
      qp->wr_flags |= IBV_SEND_INLINE;  // Soft-RoCE takes inline data only if this says so too.
      name_operation(qp, work, op);
      ibv_wr_set_inline_data(qp, reinterpret_cast<void*>(segment.addr), segment.length);
    } else {
      name_operation(qp, work, op);
      ibv_wr_set_sge(qp, segment.lkey, segment.addr, segment.length);
    }
    return ibv_wr_complete(qp);
  }

  template <Calls calls, bool cancellable, Op op>
  [[gnu::always_inline]] static void start_as(QueuePair& pair, const Work& work) noexcept {
    // Only a deferred request matters here: no post is safe from asynchronous cancellation.
    int state;
    if (cancellable) pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    const bool inlined = op != Op::read && work.length <= pair.request_.inline_size;
    const int cause = calls == Calls::extended ? post_extended(pair, work, op, inlined)
                                               : post_classic(pair, work, op, inlined);
    if (cancellable) pthread_setcancelstate(state, nullptr);
    if (cause != 0) [[unlikely]]
      return pair.start_refused_request();
    ++pair.request_.issued;
  }

  template <Calls calls, bool cancellable>
  static void start(QueuePair& pair, const Work& work) noexcept {
    const QueuePair::RequestSide& side = pair.request_;
    if (side.issued - side.queue.finished() < side.direct_depth && side.source.tended_ &&
        work.segment_count == 1 && !pair.domain_.needs_adapting(work.segments().front())) [[likely]] {
      if (work.op == Op::send) return start_as<calls, cancellable, Op::send>(pair, work);
      if (work.op == Op::write) return start_as<calls, cancellable, Op::write>(pair, work);
      if (work.op == Op::read) return start_as<calls, cancellable, Op::read>(pair, work);
    }
    pair.start_any_request(work);
  }
};

PollFunction poll_function(Calls calls, const Quirks& quirks) noexcept {
  if (calls == Calls::classic) return DataPath::poll_classic;
  return quirks.next_poll_ends_batch ? DataPath::poll_extended<true> : DataPath::poll_extended<false>;
}

StartFunction start_function(Calls calls, const Quirks& quirks) noexcept {
  if (calls == Calls::classic) {
    return quirks.posts_by_system_call ? DataPath::start<Calls::classic, true>
                                       : DataPath::start<Calls::classic, false>;
  }
  return quirks.posts_by_system_call ? DataPath::start<Calls::extended, true>
                                     : DataPath::start<Calls::extended, false>;
}

int post_request(QueuePair& pair, const Work& work, bool inlined) noexcept {
  return DataPath::post_classic(pair, work, work.op, inlined);
}

void QueuePair::start_request(const Work& work) noexcept { request_.start(*this, work); }

void QueuePair::start_receive(const Work& work) noexcept {
  ReceiveSide& side = receive_;
  if (side.issued - side.queue.finished() >= side.depth || work.segment_count != 1 ||
      domain_.needs_adapting(work.segments().front())) [[unlikely]] {
    return start_any_receive(work);
  }
  ++side.issued;
  side.request.sg_list = scatter_list(work);
  if (const int cause = ibv_post_recv(qp_.get(), &side.request, &side.refused)) [[unlikely]]
    receive_refused(cause);
}

inline bool CompletionSource::poll_once(DAT_EVENT* event) noexcept {
  record_.count_call();
  return only_cq_ != nullptr ? poll_(*this, event, only_cq_) : poll_in_general();
}

void CompletionSource::poll() noexcept { poll_once(nullptr); }
bool CompletionSource::poll_into(DAT_EVENT& event) noexcept { return poll_once(&event); }

}  // namespace dapple::verbs
