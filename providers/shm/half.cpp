#include "providers/shm/half.h"

#include <algorithm>

namespace dapple::shm {
namespace {

constexpr uint32_t highest_streaming_price = 1U << 16;

// An outbound half has no header to look out for. It expects serial number 0 of this one to be polled every
// time, and 1 to be passed by.
constinit const std::atomic<uint64_t> blank_header{0};

}  // namespace

Half::Half(ShmSource& source, std::atomic<uint32_t>& bell_flags, Need need)
    : source_{source},
      bell_flags_{bell_flags},
      index_{source.attach(*this)},
      need_{need},
      cold_lookout_{&blank_header, &blank_header, this, 1} {
  publish();
}

Half::~Half() { source_.detach(*this); }

BellAddress Half::bell_address() const noexcept { return {source_.board_index(), index_ % mark_count}; }

void Half::publish() noexcept {
  const uint32_t wanted = (need_ != Need::nothing ? awaited : 0U) |
                          (need_ == Need::completions ? patient : 0U) | (hot_ ? hot : 0U);
  bell_flags_.store(closed_ ? closed : streaming_ ? streaming : wanted, std::memory_order_relaxed);
}

bool Half::republish() noexcept {
  const bool was_streaming = streaming_;
  if (streaming_ && may_go_untold() && !closed_) return false;
  streaming_ = false;
  publish();
  if (was_streaming) {
    streaming_price_ = std::min(streaming_price_ * 2, highest_streaming_price);
    exchanges_to_stream_ = streaming_price_;
  }
  return was_streaming;
}

void Half::set_need(Need need) noexcept {
  need_ = need;
  lookout_->serial = need == Need::nothing ? 1 : 0;
  if (need != Need::nothing) source_.warm(*this);
  if (streaming_ && may_go_untold()) [[likely]]
    return;
  const bool was_streaming = republish();
  if (!may_go_untold()) ShmSource::fence_after_changes(was_streaming);
}

[[gnu::noinline]] void Half::start_streaming() noexcept {
  exchanges_to_stream_ = streaming_price_;
  if (streaming_ || !may_stream_ || !remote_fence::available() || !may_go_untold()) return;
  streaming_ = true;
  publish();
}

// The fence also pairs with the one in RemoteMemory::take.
void Half::close() noexcept {
  closed_ = true;
  may_stream_ = false;
  ShmSource::fence_after_changes(republish());
}

}  // namespace dapple::shm
