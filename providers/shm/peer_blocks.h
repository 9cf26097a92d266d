// The peer's dapple_mem_alloc blocks that one link has mapped. Under the lock of the link's request queue.
#pragma once

#include <unordered_map>

#include "providers/shm/handshake.h"
#include "providers/shm/keys.h"
#include "providers/shm/mapping.h"

namespace dapple::shm {

class PeerBlocks {
 public:
  explicit PeerBlocks(const Fd& socket) : socket_{socket} {}

  // Where the range lies in this process. Null if it is not mappable, or has only now been asked for.
  std::byte* find(const Granted& range, uint64_t length) noexcept {
    const uint64_t id = range.entry->allocation.load(std::memory_order_relaxed);
    return id != 0 && (id == current_id_ || select(id, range.key)) ? find_current(range, length) : nullptr;
  }

  // The same, but only in the block that was used last.
  [[nodiscard]] std::byte* find_current(const Granted& range, uint64_t length) const noexcept {
    if (range.entry->allocation.load(std::memory_order_relaxed) != current_id_) return nullptr;
    const uint64_t offset = range.address - range.entry->allocation_start.load(std::memory_order_relaxed);
    return within(offset, length, current_.size()) ? current_.data() + offset : nullptr;
  }

  // Takes the peer's reply.
  void add(const Message& reply, const Fd& file);

 private:
  bool select(uint64_t id, uint32_t key) noexcept;

  uint64_t current_id_ = 0;
  std::span<std::byte> current_;
  bool asking_ = false;
  const Fd& socket_;
  std::unordered_map<uint64_t, Mapping> blocks_;  // A block that could not be had is empty.
};

}  // namespace dapple::shm
