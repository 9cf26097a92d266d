// Copying to and from a peer's memory without its help. This is the accessor's side of revocation.h.
#pragma once

#include "providers/shm/buffers.h"
#include "providers/shm/peer.h"

namespace dapple::shm {

class RemoteMemory {
 public:
  enum class Outcome {
    done,
    refused,  // The key or the connection has gone, or the kernel denies direct copies. The tail is
              // untouched.
    faulted,  // Some page, here or there, cannot be accessed.
  };

  struct Transfer {
    const Granted& remote;
    const Buffers& local;
    uint32_t from;  // These count from the start of both.
    uint32_t to;
    std::byte* mapped = nullptr;  // Where `remote` lies in this process, if it does.
  };

  // `peer_bell_flags` says when the peer has closed the connection.
  RemoteMemory(Access& access, const std::atomic<uint32_t>& peer_bell_flags) noexcept
      : access_{access}, peer_bell_flags_{peer_bell_flags} {}

  void open(Peer& peer) noexcept { peer_ = &peer; }

  Outcome write(const Transfer& transfer) noexcept;
  Outcome read(const Transfer& transfer) noexcept;
  // These two only on an aligned word of mapped memory.
  [[nodiscard]] bool store(const Granted& remote, std::byte* mapped, uint64_t word) noexcept;
  Outcome atomic(const Granted& remote, std::byte* mapped, const Work& work, uint64_t& old_value) noexcept;

 private:
  [[nodiscard]] bool take(const Granted& remote, uint64_t address, uint64_t body, uint64_t tail) noexcept;
  void give_up() noexcept { access_.holder.store(0, std::memory_order_release); }
  Outcome through_kernel(const Transfer& transfer, bool writing) noexcept;
  Outcome through_mapping(const Transfer& transfer, bool writing) noexcept;
  size_t copy_mapped(const Transfer& transfer, size_t done, size_t length, bool writing) noexcept;
  size_t store_mapped_tail(const Transfer& transfer, size_t done) noexcept;

  Access& access_;
  const std::atomic<uint32_t>& peer_bell_flags_;
  Peer* peer_ = nullptr;
  uint32_t serial_ = 0;
};

}  // namespace dapple::shm
