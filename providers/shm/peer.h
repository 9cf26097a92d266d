// Another open adapter, in this process or another, shared by all links to it.
#pragma once

#include <linux/futex.h>
#include <sys/types.h>

#include <atomic>

#include "providers/shm/adapter_mapping.h"
#include "providers/shm/handshake.h"
#include "providers/shm/layout.h"

namespace dapple::shm {

class Peer {
 public:
  // `process` comes from the kernel, and the rest from the peer.
  Peer(pid_t process, const Fd& segment, const Identity& theirs, const Identity& ours);

  // Before a link to it opens, with the file that came with that greeting.
  void map_boards(const Fd& segment, const Greeting& greeting);

  [[nodiscard]] AdapterSegment& segment() const noexcept { return mapping_.segment(); }
  [[nodiscard]] Board& board(uint32_t index) const noexcept { return mapping_.board(index); }
  [[nodiscard]] pid_t process() const noexcept { return process_; }

  // While this holds, the process id is still the peer's.
  [[nodiscard]] bool alive() const noexcept {
    return (__atomic_load_n(reinterpret_cast<const uint32_t*>(&segment().life), __ATOMIC_ACQUIRE) &
            FUTEX_OWNER_DIED) == 0;
  }

  // Whether the peer could revoke our access, for which it must be able to see our threads.
  [[nodiscard]] bool can_see_us() const noexcept { return can_see_us_; }
  [[nodiscard]] bool takes_remote_fences() const noexcept { return takes_remote_fences_; }
  [[nodiscard]] bool allows_direct_copy() const noexcept { return direct_.load(std::memory_order_relaxed); }
  void direct_copy_denied() noexcept;
  // For LinkFacts.
  [[nodiscard]] const char* route() const noexcept {
    return allows_direct_copy() ? "direct copies" : detour_;
  }

 private:
  AdapterMapping mapping_;
  pid_t process_;
  bool can_see_us_;
  bool takes_remote_fences_;
  std::atomic<bool> direct_{false};
  const char* detour_;
};

// Whether this process may read that word of another, and finds `expected` there.
bool can_read_from(pid_t process, uint64_t address, uint64_t expected) noexcept;

}  // namespace dapple::shm
