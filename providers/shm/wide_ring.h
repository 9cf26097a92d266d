// A larger bulk ring for one direction of a busy link. The usual ring stays in the target's own cache, from
// which some processors take a line back several times more slowly than from the shared one. A wide ring
// outgrows that cache. So do many usual rings together, which is why an adapter maps only a few wide ones.
//
// The initiator's progress thread offers it on the link's socket, and the target's answers. Whatever goes
// wrong leaves the link on the usual ring. Calls are under the adapter's mutex, unless they say otherwise.
#pragma once

#include <memory>
#include <span>

#include "base/reactor.h"
#include "providers/shm/handshake.h"
#include "providers/shm/mapping.h"
#include "providers/shm/tuning.h"

namespace dapple::shm {

class WideRing {
 public:
  // `mapped` counts the adapter's. Null if it has enough, or the file cannot be mapped.
  static std::unique_ptr<WideRing> map(const Fd& file, uint32_t& mapped) noexcept;

  WideRing(const Fd& file, uint32_t& mapped);
  WideRing(const WideRing&) = delete;
  WideRing& operator=(const WideRing&) = delete;
  ~WideRing() { --mapped_; }

  [[nodiscard]] std::span<std::byte> bytes() const noexcept { return {mapping_.start(), wide_bulk_size}; }

 private:
  Mapping mapping_;
  uint32_t& mapped_;
};

// The initiator's side. It makes one offer in each spell of traffic.
class WideRingOffer {
 public:
  WideRingOffer(Reactor& reactor, const Fd& socket, uint32_t& mapped)
      : socket_{socket}, mapped_{mapped}, make_{reactor, [this] { make(); }} {}

  // Under the queue's lock alone.
  void count(uint32_t length) noexcept {
    if (bytes_to_go_ > 0 && (bytes_to_go_ -= length) <= 0) [[unlikely]]
      make_.schedule();
  }

  // These are under the queue's lock too. The first returns the ring if this answer accepts it.
  std::span<std::byte> hear(const Message& answer) noexcept;
  // Ends the spell. Nothing may be in the ring.
  void withdraw() noexcept;

 private:
  void make() noexcept;

  int64_t bytes_to_go_ = tuning::bytes_before_widening;
  uint32_t serial_ = 0;  // Of the newest offer. An answer may come after its offer has been withdrawn.
  bool answered_ = true;
  std::unique_ptr<WideRing> ring_;
  const Fd& socket_;
  uint32_t& mapped_;
  Task make_;
};

}  // namespace dapple::shm
