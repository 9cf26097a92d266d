// What differs between families of adapters, beyond what a device reports about itself.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <span>
#include <string_view>

namespace dapple::verbs {

enum class Calls { classic, extended };

// Which features to use, and through which calls. Any row is safe on a device that has its features.
struct Hca {
  std::string_view name;
  uint32_t inline_limit = 0;
  ibv_mtu mtu_cap = IBV_MTU_4096;
  bool resizes_cq = false;   // Otherwise an EVD grows by another CQ.
  bool resizes_srq = false;  // Otherwise the core holds back what does not fit.
  bool srq_limit = false;    // Otherwise the core counts.
  bool windows = false;      // Otherwise a bind is a second registration.
  bool atomics = false;
  bool signals_all = false;  // Suppressed requests too. No other row can turn this off.
  Calls posting = Calls::classic;
  Calls polling = Calls::classic;
};

// How a driver departs from the usual. These follow the real device, whichever row is forced.
struct Quirks {
  bool posts_by_system_call = false;  // So posting is a cancellation point.
  bool no_last_wqe_event = false;
  bool unchecked_window_bounds = false;  // A window opens the whole of its region.
  bool next_poll_ends_batch = false;     // An ibv_next_poll that finds nothing may do ibv_end_poll's work.
  bool vague_local_errors = false;       // Length and protection faults may come as a general error.
  bool srq_uses_qp_domain = false;       // A shared buffer's key is looked up in the queue pair's domain.
  bool needs_a_segment = false;          // Work with none is refused, or gets the segment of earlier work.
  bool ignores_device_address = false;   // So memory cannot be zero-based.
  bool requests_pass_reads = false;      // They finish out of order, and a fence on a read is an error.
  bool ignores_solicitation = false;     // A CQ that is armed for solicited receives never wakes.
  bool flushes_at_once = false;          // Within the move to error. Later posts never finish.
  bool mistakes_one_mapping = false;     // The library refuses a queue that is mapped at one certain offset.
  uint32_t true_message_size = 0;        // If the port reports less than it carries.
  uint32_t most_segments = UINT32_MAX;
  uint64_t longest_window = UINT64_MAX;
  unsigned invalidation_flag = IBV_WC_WITH_INV;
};

struct Family {
  Hca hca;
  Quirks quirks;
};

std::span<const Family> families() noexcept;

// The generic family if no other matches.
const Family& identify(uint32_t vendor_id, uint32_t part_id) noexcept;

}  // namespace dapple::verbs
