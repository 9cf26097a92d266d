#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "dtest/common/dat.h"

namespace dapple::tool {

// How completions are awaited: dat_evd_wait, dat_evd_dequeue in a loop, or dat_cno_wait.
enum class Waiting { sleep, poll, notify };

// An EP with dispatchers of its own. It remembers what was posted, and throws unless each completion is a
// success, in posting order, of the posted length.
class Endpoint {
 public:
  using Segments = std::span<const DAT_LMR_TRIPLET>;
  enum class Signal : bool { no, yes };

  Endpoint(const Adapter& adapter, const DAT_EP_ATTR& attributes, Waiting waiting = Waiting::sleep);

  [[nodiscard]] DAT_EP_HANDLE handle() const { return ep_.get(); }

  // Returns the event that ended the attempt, whichever it is.
  [[nodiscard]] DAT_EVENT try_connect(const void* address, DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout,
                                      std::span<const std::byte> private_data = {},
                                      DAT_QOS qos = DAT_QOS_BEST_EFFORT);
  // Returns once established. A reserved service point's request already names this EP.
  void accept(DAT_CR_HANDLE request, std::span<const std::byte> private_data = {}, bool reserved = false);
  [[nodiscard]] bool connected() const;
  void disconnect();
  // Returns whether the peer disconnected in time.
  bool await_disconnect(DAT_TIMEOUT timeout);

  void post_receive(Segments segments);
  void post_send(Segments segments);
  void post_write(Segments segments, DAT_RMR_TRIPLET target, Signal signal = Signal::yes);
  void post_write_immediate(Segments segments, DAT_RMR_TRIPLET target, uint32_t data, Signal signal);
  void post_read(Segments segments, DAT_RMR_TRIPLET source);
  void post_receive(const DAT_LMR_TRIPLET& segment) { post_receive({&segment, 1}); }
  void post_send(const DAT_LMR_TRIPLET& segment) { post_send({&segment, 1}); }

  // The oldest receive, filled. The timeout applies to Waiting::sleep alone.
  void await_receive(DAT_TIMEOUT timeout = DAT_TIMEOUT_INFINITE);
  // The oldest receive, consumed by a write of `length` bytes. Returns the immediate data.
  [[nodiscard]] uint32_t await_immediate(size_t length);
  // The oldest signalled request.
  void await_request();
  // The same, if it has completed.
  [[nodiscard]] bool poll_request();
  void await_all_requests();
  // For the last send of a conversation: the peer may disconnect before the acknowledgement is back.
  void await_last_request();

  // How many times a dispatcher was polled and found empty.
  [[nodiscard]] uint64_t empty_polls() const { return empty_polls_; }

 private:
  struct Posted {
    uint64_t cookie;
    size_t length;
    const char* what;
  };
  struct Queue {
    Evd evd;
    std::deque<Posted> posted;
  };

  // Calls `start(cookie, flags)`, the DAT function that is named `call`.
  template <class Start>
  void post(Queue& queue, Posted posted, Signal signal, const char* call, Start start);
  [[nodiscard]] bool poll(const Queue& queue, DAT_EVENT& event);
  [[nodiscard]] DAT_EVENT next(const Queue& queue, DAT_TIMEOUT timeout = DAT_TIMEOUT_INFINITE);
  void complete(Queue& queue, const DAT_EVENT& event);

  Waiting waiting_;
  uint64_t posts_ = 0;
  uint64_t empty_polls_ = 0;
  Cno cno_;
  Queue receives_;
  Queue requests_;
  Evd connection_;
  Ep ep_;
};

// A copy of the first `size` bytes of a request's private data, with zeros for any that are missing.
std::vector<std::byte> private_data_of(DAT_CR_HANDLE request, size_t size);

}  // namespace dapple::tool
