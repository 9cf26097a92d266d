// A queue pair that is connected to itself. Through it the device does, for a peer on shared memory, the two
// things that only the device can: an atomic that excludes its own, and taking a buffer from its shared
// queue.
#pragma once

#include <mutex>
#include <optional>

#include "dapl/transport/work.h"
#include "providers/verbs/own_pages.h"
#include "providers/verbs/port.h"

namespace dapple::verbs {

// Any locks. The queue pair is made on first use, and again after each failure.
class Loopback {
 public:
  struct Result {
    ibv_wc_status status = IBV_WC_GENERAL_ERR;
    std::optional<uint64_t> receive;  // The id of the one that a send took.
  };

  // `srq` may be null.
  Loopback(const Port& port, ibv_pd* pd, ibv_srq* srq) noexcept : port_{port}, pd_{pd}, srq_{srq} {}

  // Returns the old value.
  std::optional<uint64_t> apply(const Work& atomic) noexcept;
  // Sends itself nothing. An empty shared queue gives IBV_WC_RNR_RETRY_EXC_ERR.
  Result take_receive() noexcept;

 private:
  [[nodiscard]] bool is_ready() noexcept;
  void connect();
  Result run(ibv_send_wr& request) noexcept;

  const Port& port_;
  ibv_pd* pd_;
  ibv_srq* srq_;
  std::mutex mutex_;
  std::optional<OwnPages> old_value_;
  Owned<ibv_cq> cq_;
  Owned<ibv_qp> qp_;
};

}  // namespace dapple::verbs
