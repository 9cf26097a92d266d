#include "providers/shm/remote_memory.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "providers/shm/restartable.h"

namespace dapple::shm {
namespace {

// Bounds the time for which a revocation may have to wait.
constexpr size_t longest_step = size_t{4} << 20;
// Only a corrupt peer withdraws an access again and again while the key stays valid.
constexpr unsigned most_withdrawals = 1000;

__attribute__((tls_model("initial-exec"))) constinit thread_local uint32_t cached_thread_id = 0;
[[maybe_unused]] const int forgets_thread_in_child =
    pthread_atfork(nullptr, nullptr, [] { cached_thread_id = 0; });

uint32_t thread_id() {
  if (cached_thread_id == 0) [[unlikely]]
    cached_thread_id = static_cast<uint32_t>(gettid());
  return cached_thread_id;
}

// The last bytes of a write land after all the others.
size_t tail_of(const RemoteMemory::Transfer& transfer, bool writing) {
  return writing ? std::min<size_t>(transfer.to - transfer.from, tail_size) : 0;
}

}  // namespace

inline bool RemoteMemory::take(const Granted& remote, uint64_t address, uint64_t body,
                               uint64_t tail) noexcept {
  constexpr auto relaxed = std::memory_order_relaxed;
  access_.remote[0].store(address, relaxed);
  access_.remote[1].store(body, relaxed);
  access_.remote[2].store(address + body, relaxed);
  access_.remote[3].store(tail, relaxed);
  access_.holder.store(uint64_t{++serial_} << 32 | thread_id(), std::memory_order_release);
  full_fence();  // Pairs with those in PublishedKeys::Entry::withdraw and Half::close.
  if (remote.entry->key.load(std::memory_order_acquire) == remote.key &&
      remote.entry->openings.load(relaxed) == remote.opening &&
      (peer_bell_flags_.load(relaxed) & closed) == 0 && peer_->alive()) [[likely]] {
    return true;
  }
  give_up();
  return false;
}

RemoteMemory::Outcome RemoteMemory::write(const Transfer& transfer) noexcept {
  return transfer.mapped != nullptr ? through_mapping(transfer, true) : through_kernel(transfer, true);
}

RemoteMemory::Outcome RemoteMemory::read(const Transfer& transfer) noexcept {
  return transfer.mapped != nullptr ? through_mapping(transfer, false) : through_kernel(transfer, false);
}

// The kernel copies one remote iovec after the other, which is what puts the tail last.
RemoteMemory::Outcome RemoteMemory::through_kernel(const Transfer& transfer, bool writing) noexcept {
  unsigned withdrawals = 0;
  for (size_t done = transfer.from; done < transfer.to;) {
    const size_t left = transfer.to - done;
    const size_t step = left > longest_step + tail_size ? longest_step : left;
    const size_t tail = step == left && step > tail_size ? tail_of(transfer, writing) : 0;

    std::array<iovec, most_segments> local;
    size_t pieces = 0;
    transfer.local.for_each_piece(done, step, [&](std::byte* start, size_t length) {
      local[pieces++] = {start, length};
    });

    if (!take(transfer.remote, transfer.remote.address + done, step - tail, tail)) return Outcome::refused;
    // Raw, because sanitizers would inspect a remote list that the peer may be changing.
    const long copied = syscall(writing ? SYS_process_vm_writev : SYS_process_vm_readv, peer_->process(),
                                local.data(), pieces, access_.remote.data(), tail != 0 ? 2UL : 1UL, 0UL);
    const bool withdrawn = access_.remote[0].load(std::memory_order_relaxed) == 0;
    give_up();

    if (copied > 0) {
      done += std::min(static_cast<size_t>(copied), step);
    } else if (copied < 0 && errno != EFAULT) {
      peer_->direct_copy_denied();
      return Outcome::refused;
    } else if (!withdrawn || ++withdrawals > most_withdrawals) {
      return Outcome::faulted;
    }
  }
  return Outcome::done;
}

// Both return how much they moved before the access was withdrawn, if it was.
inline size_t RemoteMemory::copy_mapped(const Transfer& transfer, size_t done, size_t length,
                                        bool writing) noexcept {
  size_t moved = 0;
  bool permitted = true;
  transfer.local.for_each_piece(done, length, [&](std::byte* local, size_t size) {
    if (!permitted) return;
    std::byte* remote = transfer.mapped + done + moved;
    const size_t left = writing ? restartable::copy(access_.remote[0], remote, local, size)
                                : restartable::copy(access_.remote[0], local, remote, size);
    moved += size - left;
    permitted = left == 0;
  });
  return moved;
}

inline size_t RemoteMemory::store_mapped_tail(const Transfer& transfer, size_t done) noexcept {
  std::array<std::byte, tail_size> bytes;
  const size_t length = transfer.to - done;
  transfer.local.gather(done, length, bytes.data());
  return store_in_words(transfer.mapped + done, bytes.data(), length,
                        [&](auto& to, auto word) { return restartable::store(access_.remote[0], to, word); });
}

RemoteMemory::Outcome RemoteMemory::through_mapping(const Transfer& transfer, bool writing) noexcept {
  const size_t body = transfer.to - tail_of(transfer, writing);
  size_t done = transfer.from;
  for (size_t steps = transfer.to / longest_step + most_withdrawals; done < transfer.to; --steps) {
    if (steps == 0) return Outcome::faulted;
    if (!take(transfer.remote, transfer.remote.address + done, transfer.to - done, 0))
      return Outcome::refused;
    if (done < body) done += copy_mapped(transfer, done, std::min(body - done, longest_step), writing);
    if (done >= body && done < transfer.to) done += store_mapped_tail(transfer, done);
    give_up();
  }
  return Outcome::done;
}

bool RemoteMemory::store(const Granted& remote, std::byte* mapped, uint64_t word) noexcept {
  if (!take(remote, remote.address, sizeof word, 0)) return false;
  const bool stored = restartable::store(access_.remote[0], *reinterpret_cast<uint64_t*>(mapped), word);
  give_up();
  return stored;
}

RemoteMemory::Outcome RemoteMemory::atomic(const Granted& remote, std::byte* mapped, const Work& work,
                                           uint64_t& old_value) noexcept {
  if (!take(remote, remote.address, sizeof old_value, 0)) return Outcome::refused;
  auto& word = *reinterpret_cast<uint64_t*>(mapped);
  old_value = work.op == Op::fetch_add ? work.atomic.value : work.atomic.compare;
  const bool done = work.op == Op::fetch_add
                        ? restartable::fetch_add(access_.remote[0], word, old_value)
                        : restartable::compare_swap(access_.remote[0], word, work.atomic.value, old_value);
  give_up();
  return done ? Outcome::done : Outcome::refused;
}

}  // namespace dapple::shm
