// The environment's settings for ucm. Defaults are stock's.
#pragma once

#include <chrono>
#include <cstdint>

namespace dapple::verbs::ucm {

struct Tuning {
  using Time = std::chrono::milliseconds;

  // Throws a Failure for a wrong value.
  Tuning();

  bool large_job;
  // Each is the time until the first resend of that message.
  Time request_time;
  Time reply_time;
  Time disconnect_time;
  uint32_t sends;  // Of a connection request, or a reply.
  uint32_t disconnect_resends;
  Time time_wait;
  Time probe_time;  // Zero is never.
  uint32_t queue_length;
  uint32_t completion_queue_length;
};

}  // namespace dapple::verbs::ucm
