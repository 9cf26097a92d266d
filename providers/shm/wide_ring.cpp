#include "providers/shm/wide_ring.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/log.h"

namespace dapple::shm {
namespace {

// Doing without is no error.
template <class Body>
void if_possible(Body body) noexcept {
  try {
    body();
  } catch (const std::exception& failure) {
    log(Level::info, "a busy connection does without a wide ring: %s", failure.what());
  }
}

// Its pages are reserved, since touching one that /dev/shm has no room for would raise SIGBUS.
Fd create_ring_file() {
  Fd file = create_memory_file("dapple-wide-ring", wide_bulk_size);
  if (const int cause = posix_fallocate(file.get(), 0, wide_bulk_size))
    throw_exhausted("posix_fallocate", cause);
  return file;
}

}  // namespace

// Its pages are brought in here, so that no transfer and no trial pays for them.
WideRing::WideRing(const Fd& file, uint32_t& mapped) : mapping_{file, wide_bulk_size}, mapped_{mapped} {
  constexpr size_t smallest_page = 4096;
  const volatile std::byte* start = mapping_.start();
  for (size_t offset = 0; offset < wide_bulk_size; offset += smallest_page) (void)start[offset];
  ++mapped_;
}

std::unique_ptr<WideRing> WideRing::map(const Fd& file, uint32_t& mapped) noexcept {
  std::unique_ptr<WideRing> ring;
  if (file && mapped < tuning::most_wide_rings)
    if_possible([&] { ring = std::make_unique<WideRing>(file, mapped); });
  return ring;
}

void WideRingOffer::make() noexcept {
  if (mapped_ >= tuning::most_wide_rings) return;
  Fd file;
  if_possible([&] { file = create_ring_file(); });
  ring_ = WideRing::map(file, mapped_);
  const Message offer{.type = Message::Type::ring_offer, .key = ++serial_};
  if (ring_ && send_message(socket_, offer, {file.get()}) != 0) ring_.reset();
  answered_ = !ring_;
}

std::span<std::byte> WideRingOffer::hear(const Message& answer) noexcept {
  if (answer.key != serial_ || std::exchange(answered_, true)) return {};
  if (answer.type == Message::Type::ring_accepted) return ring_->bytes();
  ring_.reset();
  return {};
}

void WideRingOffer::withdraw() noexcept {
  make_.cancel();
  bytes_to_go_ = tuning::bytes_before_widening;
  answered_ = true;
  if (!ring_) return;
  // The pages go even if the target is stopped.
  madvise(ring_->bytes().data(), wide_bulk_size, MADV_REMOVE);
  ring_.reset();
  send_message(socket_, {.type = Message::Type::ring_withdrawn});
}

}  // namespace dapple::shm
