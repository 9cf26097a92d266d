// A link's queue pair. The connection managers derive from it and bring it to life.
#pragma once

#include <optional>

#include "base/cpu.h"
#include "base/wrapping.h"
#include "dapl/transport/transport.h"
#include "providers/verbs/completion_source.h"
#include "providers/verbs/staging.h"
#include "providers/verbs/window.h"
#include "providers/verbs/work_id.h"

namespace dapple::verbs {

class SharedReceives;
class VerbsDevice;

// What a queue pair wants of the progress thread.
enum class Need { nothing, look, prompt_look };

// A stopped queue pair, and all that cannot be destroyed before it.
struct Remains {
  std::array<std::shared_ptr<void>, 7> foundations;  // The last goes first.
  Owned<ibv_qp> qp;
};

// The core's queues may be deeper than the device's. What does not fit is held there and issued in order.
class QueuePair : public Link, public StalledHook {
 public:
  ~QueuePair() override;

  void start_request(const Work& work) noexcept final;
  void start_receive(const Work& work) noexcept final;
  void expedite() noexcept final;
  void halt() noexcept final;
  [[nodiscard]] LinkFacts facts() const noexcept final { return {"verbs"}; }

  // [queue] Issues held requests as far as it can.
  void resume() noexcept;
  // [queue] `source` has just been drained by the progress thread.
  Need tend(const CompletionSource& source) noexcept;

  // [adapter]
  void on_async_event(ibv_event_type type) noexcept;

  [[nodiscard]] uint32_t number() const noexcept { return number_; }
  [[nodiscard]] bool draws_on_shared_queue() const noexcept { return receive_.shared != nullptr; }

 protected:
  // The queue pair starts in the reset state.
  QueuePair(VerbsDevice& device, const LinkSpec& spec, ibv_qp_type type);

  // Throws a Failure. Entering the initial state takes up the receives that were posted earlier.
  void modify(ibv_qp_attr& attributes, int mask);
  // [all] Tells the peer while the queue pair still works, where it has to.
  virtual void close_stream() noexcept {}
  // [all] Tells the peer, after the queue pair has stopped.
  virtual void hang_up() noexcept = 0;
  // [adapter] Data has arrived before the end of the handshake.
  virtual void peer_has_sent() noexcept {}
  // [adapter] Has the device find out whether the peer's queue pair still exists.
  void probe() noexcept;
  // For `hang_up`, if destroying the queue pair would wait. It is null while the device still has work.
  [[nodiscard]] Remains take_remains() noexcept;
  [[nodiscard]] ibv_qp_state query_state() const noexcept;

  [[nodiscard]] ibv_qp* verbs_object() const noexcept { return qp_.get(); }
  [[nodiscard]] LinkOwner& owner() const noexcept { return owner_; }
  [[nodiscard]] Domain& domain() const noexcept { return domain_; }
  [[nodiscard]] const Port& port() const noexcept { return domain_.port(); }
  // Never zero: clients leave these at zero and then use atomics, which count against them.
  [[nodiscard]] uint8_t reads_in() const noexcept { return reads_in_; }
  [[nodiscard]] uint8_t reads_out() const noexcept { return reads_out_; }

 private:
  friend struct DataPath;

  static constexpr uint32_t longest_inline = 4096;
  static constexpr unsigned every_completion = 1U << 31;  // A flag that no device sets.

  // Each side is under its own EVD's lock.
  struct Side {
    WorkQueue& queue;
    CompletionSource& source;
    uint64_t id = 0;      // A WorkId without its number.
    Sequence issued = 0;  // Work before this has been given to the device.
    uint32_t depth = 0;   // Of the device's queue.
    bool attached = false;
    bool stopped = false;  // The device has reported a failure, so the rest is the core's to flush.
    CompletionSource::Queue* room = nullptr;
    uint32_t reserved = 0;   // Of that room.
    Sequence last_seen = 0;  // What had finished when the progress thread last looked.
  };

  struct alignas(cache_line) RequestSide : Side {
    StartFunction start = nullptr;
    ibv_qp_ex* builder = nullptr;
    uint32_t direct_depth = 0;  // `depth`, or zero while requests are held.
    uint32_t inline_size = 0;
    uint32_t copied_size = 0;  // Requests up to this size need neither key nor buffer after their post.
    uint32_t signal_interval = 1;
    Sequence signalled = 0;  // Work before this will be reported without a marker.
    Sequence split_end = 0;  // A read that went in parts is in the device until this has finished.
    bool marking = false;    // A marker is in the device.
    bool probing = false;    // That marker is a probe.
    bool expediting = false;
    bool binding = false;
  };

  struct alignas(cache_line) ReceiveSide : Side {
    SharedReceives* shared = nullptr;
    ibv_recv_wr request{};  // For work of one segment.
    uint32_t flushed = 0;
    ibv_recv_wr* refused = nullptr;
    unsigned unusual_flags = 0;  // Completions with any of these leave the fast path.
    Op op = Op::send;
    bool holding = false;
  };

  void create(ibv_qp_type type);
  int try_to_create(ibv_qp_init_attr_ex wish, Calls calls) noexcept;
  void release() noexcept;

  void finish_requests_before(Sequence end) noexcept {
    WorkQueue& queue = request_.queue;
    while (precedes(queue.finished(), end)) queue.finish_request();
  }
  [[nodiscard]] uint32_t read_segments() const noexcept;
  [[nodiscard]] bool splits(const Work& work) const noexcept;
  [[nodiscard]] bool must_wait(const Work& work) const noexcept;
  int post(const Work& work) noexcept;
  int post_in_parts(const Work& read) noexcept;
  void keep_payload(const Work& work) noexcept;
  void request_refused(const Work& work, int cause) noexcept;
  void start_any_request(const Work& work) noexcept;
  void start_refused_request() noexcept;
  void forget_signal() noexcept;
  bool issue(const Work& work) noexcept;
  void bind(Binding& binding) noexcept;
  bool post_bind(const MemoryWindow& window, uint32_t key) noexcept;
  bool post_marker() noexcept;
  void own_work_finished(WorkId id) noexcept;
  void stop_requests(std::optional<Fault> fault) noexcept;

  [[gnu::noinline]] void start_any_receive(const Work& work) noexcept;
  void issue_receives() noexcept;
  void hold_receives() noexcept;
  void set_holding(bool holding) noexcept;
  bool claim(uint32_t token) noexcept;
  [[gnu::noinline]] void deliver_unusual(uint32_t length, unsigned flags, uint32_t value) noexcept;
  void receive_refused(int cause) noexcept;

  [[nodiscard]] std::optional<Fault> diagnose(ibv_wc_status status, bool receive) const noexcept;
  void explain_failure(ibv_wc_status status, uint32_t syndrome, bool receive) noexcept;
  void failed(WorkId id, ibv_wc_status status, uint32_t syndrome) noexcept;
  void await_flush() noexcept;
  void notice_failure() noexcept;

  RequestSide request_;
  ReceiveSide receive_;
  std::optional<Staging> staging_;
  Owned<ibv_qp> qp_;
  Domain& domain_;
  VerbsDevice& device_;
  LinkOwner& owner_;
  Scope scope_;
  uint32_t receive_zone_;
  uint32_t number_ = 0;
  uint8_t reads_in_;
  uint8_t reads_out_;
  bool joined_ = false;
  bool has_windows_ = false;
  bool halting_ = false;
  bool last_receive_taken_ = false;
};

}  // namespace dapple::verbs
