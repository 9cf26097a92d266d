// Sizes and counts that were chosen by measurement. None is part of the protocol.
#pragma once

#include <chrono>
#include <cstdint>

namespace dapple::shm::tuning {

// From this size a send goes straight to its buffer, unless the receiver is polling at that very moment.
inline constexpr uint32_t smallest_direct_send = 128 * 1024;
// From this size, how to copy to a polling target is decided by trial.
inline constexpr uint32_t smallest_long_transfer = 32 * 1024;
// A staged transfer is cut up, so that the target copies one fragment out while the next goes in.
inline constexpr uint32_t smallest_fragment = 4096;
inline constexpr uint32_t largest_fragment = 32 * 1024;
// After a message of up to this size, the sender fetches the lines for another like it.
inline constexpr uint32_t largest_prepared = 16 * 1024;
inline constexpr uint32_t copy_step = 2048;
// Up to this size, a polled message is not worth a system call to see whether its buffer is still mapped.
inline constexpr uint32_t largest_unprobed = 64 * 1024;
// About how many bytes are copied before other threads get the lock.
inline constexpr uint32_t longest_hold = 2 * 1024 * 1024;

// A wide ring costs about a millisecond to set up, so a link first carries this much without a pause.
inline constexpr uint32_t bytes_before_widening = 16 * 1024 * 1024;
// For one adapter, as initiator and as target together.
inline constexpr uint32_t most_wide_rings = 4;

// A bulk ring that has not been used for this long gives its pages back.
inline constexpr std::chrono::seconds idle_period{1};

// About the time of a direct copy. A slot that has not been started by then is taken back.
constexpr std::chrono::nanoseconds patience(uint32_t length) {
  return std::chrono::nanoseconds{4000 + length / 4};
}
// A post waits no longer for a target that has started on a slot, and so may have lost its processor.
constexpr std::chrono::nanoseconds longest_stay(uint32_t length) { return 8 * patience(length); }

// For how many polls after a post the target's count is left unread, unless this many slots are outstanding.
// Waiting for the count to ride in would put the client's work on a completion before its work on the answer.
inline constexpr uint32_t unhurried_polls = 1;
inline constexpr uint32_t most_unhurried_slots = 32;

inline constexpr uint32_t poll_batch = 32;
inline constexpr uint32_t slots_prefetched = 8;
inline constexpr unsigned placement_spins = 64;
inline constexpr unsigned ordering_spins = 64;
inline constexpr unsigned answer_spins = 128;
inline constexpr unsigned room_spins = 32;
inline constexpr unsigned pauses_per_room_spin = 4;

}  // namespace dapple::shm::tuning
