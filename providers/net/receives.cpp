#include "providers/net/receives.h"

#include <algorithm>
#include <utility>

namespace dapple::net {

void FilledReceives::push(FilledReceive& receive) noexcept {
  (empty() ? first_ : last_->next) = &receive;
  last_ = &receive;
}

FilledReceive FilledReceives::pop() noexcept {
  const FilledReceive receive = *first_;
  first_ = receive.next;
  receive.owner->release_record();
  return receive;
}

Receives::Receives(WorkQueue& queue, uint32_t zone, SharedBuffers* shared, FilledReceives& filled,
                   std::function<void()> supplied)
    : queue_{queue},
      zone_{zone},
      shared_{shared},
      filled_{filled},
      supplied_{std::move(supplied)},
      next_{queue.finished()},
      posted_{queue.posted()} {}

bool Receives::take() noexcept {
  if (!holding_ && shared_ != nullptr) {
    shared_->supply(*this);
  } else if (!holding_ && next_ != posted_) {
    const Work& work = queue_[next_++];
    segments_ = work.segments();
    capacity_ = work.length;
    holding_ = true;
  }
  return holding_ && !backed_up();
}

bool Receives::find(Locator& keys, Range range, Pieces& pieces) const noexcept {
  return keys.find_local(zone_, segments_, local_write, range, pieces);
}

void Receives::finish(Arrival arrival) noexcept {
  FilledReceive& record = records_[filled_count_++];
  record = {nullptr, this, arrival.op, arrival.solicited, arrival.length, arrival.value, token_};
  filled_.push(record);
  holding_ = false;
  // In a deep queue the next was posted long ago, and has left the cache.
  if (shared_ == nullptr && next_ != posted_) {
    __builtin_prefetch(&queue_[next_]);
    __builtin_prefetch(&queue_[next_] + 1);
  }
}

void Receives::release_record() noexcept {
  if (++popped_count_ != filled_count_) return;
  const bool was_backed_up = backed_up();
  popped_count_ = filled_count_ = 0;
  if (was_backed_up) supplied_();
}

void Receives::stop_waiting() noexcept {
  if (is_linked()) shared_->waiting_.erase(shared_->waiting_.iterator_to(*this));
}

std::optional<uint32_t> Receives::abandon() noexcept {
  return shared_ != nullptr && std::exchange(holding_, false) ? std::optional{token_} : std::nullopt;
}

void Receives::hold_shared(std::span<const Segment> segments, uint32_t length, uint32_t token) noexcept {
  std::ranges::copy(segments, shared_segments_.begin());
  segments_ = std::span{shared_segments_}.first(segments.size());
  capacity_ = length;
  token_ = token;
  holding_ = true;
}

SharedBuffers::SharedBuffers(uint32_t depth, uint32_t max_segments) : max_segments_{max_segments} {
  grow(depth);
}

void SharedBuffers::grow(uint32_t depth) {
  if (depth <= depth_) return;
  auto buffers = std::make_unique_for_overwrite<Buffer[]>(depth);
  auto segments = std::make_unique_for_overwrite<Segment[]>(size_t{depth} * max_segments_);
  for (uint32_t kept = 0; kept < count_; ++kept) {
    const uint32_t index = (first_ + kept) % depth_;
    buffers[kept] = buffers_[index];
    std::copy_n(segments_of(index), buffers[kept].segment_count, &segments[size_t{kept} * max_segments_]);
  }
  buffers_ = std::move(buffers);
  segments_ = std::move(segments);
  depth_ = depth;
  first_ = 0;
}

bool SharedBuffers::offer(const Work& receive, uint32_t token) noexcept {
  if (!waiting_.empty()) {
    Receives& receives = waiting_.front();
    waiting_.pop_front();
    receives.hold_shared(receive.segments(), receive.length, token);
    receives.supplied_();
    return true;
  }
  if (count_ == depth_) return false;
  const uint32_t index = (first_ + count_++) % depth_;
  buffers_[index] = {token, receive.length, receive.segment_count};
  std::ranges::copy(receive.segments(), segments_of(index));
  return true;
}

void SharedBuffers::supply(Receives& receives) noexcept {
  if (count_ == 0) {
    if (!receives.is_linked()) waiting_.push_back(receives);
    return;
  }
  const Buffer& buffer = buffers_[first_];
  receives.hold_shared({segments_of(first_), buffer.segment_count}, buffer.length, buffer.token);
  lend();
}

std::optional<uint32_t> SharedBuffers::lend() noexcept {
  if (count_ == 0) return std::nullopt;
  --count_;
  return buffers_[std::exchange(first_, (first_ + 1) % depth_)].token;
}

}  // namespace dapple::net
