// Looks at what the API hides, so that a test can tell whether it has reached the route that it is about.
#pragma once

#include <vector>

#include "providers/shm/layout.h"
#include "test/support/checks.h"

namespace dapple::test {

// Reads the lane from the side that connected, in this process's only connection.
class Wiretap {
 public:
  struct Seen {
    shm::Kind kind;
    const shm::Slot* slot;
  };

  // It has a mapping of its own, which outlives the connection.
  explicit Wiretap(Where where = {});
  ~Wiretap();
  Wiretap(const Wiretap&) = delete;
  Wiretap& operator=(const Wiretap&) = delete;

  [[nodiscard]] const shm::Channel& channel() const { return lane_.channel; }
  [[nodiscard]] uint32_t consumed() const { return lane_.channel.consumed; }
  // The slots from that number on, or the newest of them if the ring has gone round.
  [[nodiscard]] std::vector<Seen> since(uint32_t number) const;
  // Those that the target has yet to consume, though they may have been taken back.
  [[nodiscard]] std::vector<Seen> waiting() const { return since(consumed()); }
  [[nodiscard]] bool newest_waiting_is(shm::Kind kind) const;

 private:
  shm::ConnectionSegment& segment_;
  shm::Lane lane_{segment_, 0};
};

bool is_biased_to_this_thread(DAT_EVD_HANDLE evd);

// For the test's own copy of base/. Returns whether this host allows them, to the library too.
bool enable_remote_fences();

}  // namespace dapple::test
