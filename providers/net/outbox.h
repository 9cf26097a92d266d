// What a connection sends next: a batch of frames, the last of which may announce a bulk, and then the frame
// that ends that bulk's transfer.
#pragma once

#include <algorithm>
#include <memory>

#include "base/memory.h"
#include "providers/net/pieces.h"
#include "providers/net/wire.h"

namespace dapple::net {

// What a carrier can do with a bulk.
struct BulkRules {
  uint32_t most_bytes = most_bulk;
  size_t most_pieces = most_segments;
  Probe probe = Probe::never;
};

class Outbox {
 public:
  enum class Result { done, partly_done, full, faulted };

  explicit Outbox(BulkRules rules)
      : rules_{rules}, buffer_{std::make_unique_for_overwrite<std::byte[]>(most_batch)} {}

  // ---- Filling ----

  [[nodiscard]] bool has_room(size_t inline_length) const noexcept {
    return bulk_length_ == 0 && used_ + sizeof(Frame) + inline_length <= most_batch;
  }
  // False if it does not fit.
  [[nodiscard]] bool put(Frame frame, Bytes inline_bytes = {}) noexcept;

  // Puts the next part of a transfer, from `offset`, and advances that. `find(Range, Pieces&)` checks the
  // memory.
  template <class Find>
  [[nodiscard]] Result put_part(Frame frame, uint32_t& offset, Find find) noexcept {
    const uint32_t left = frame.length - offset;
    const bool in_bulk = left > most_inline;
    if (!has_room(in_bulk ? sizeof(Frame) + tail_size : left)) return Result::full;
    frame.offset = offset;

    Pieces body;
    if (in_bulk) {
      const uint32_t length = std::min(left - uint32_t{tail_size}, rules_.most_bytes);
      if (!find(Range{offset, length, rules_.probe}, body)) return Result::faulted;
      body.keep_first(rules_.most_pieces);
    }
    const uint32_t rest_offset = offset + body.length();
    const bool ends = !in_bulk || frame.length - rest_offset == tail_size;
    Pieces rest;
    if (ends && !find(Range{rest_offset, frame.length - rest_offset}, rest)) return Result::faulted;

    if (in_bulk) announce(frame, body);
    offset = ends ? 0 : rest_offset;
    if (!ends) return Result::partly_done;
    frame.offset = rest_offset;
    frame.inline_length = static_cast<uint16_t>(frame.length - rest_offset);
    rest.gather(append(frame));
    return Result::done;
  }

  // Goes into every frame from now on.
  void acknowledge(uint32_t sequence) noexcept { acknowledged_ = sequence; }
  // Whether no frame has carried that yet.
  [[nodiscard]] bool owes_acknowledgement() const noexcept { return acknowledged_ != told_; }
  [[nodiscard]] uint32_t told() const noexcept { return told_; }

  // ---- Sending: the frames, the bulk, the closing frame ----

  [[nodiscard]] bool empty() const noexcept { return used_ == 0; }
  [[nodiscard]] Bytes frames() const noexcept {
    return {buffer_.get(), bulk_length_ != 0 ? bulk_place_ : used_};
  }
  [[nodiscard]] uint32_t bulk_length() const noexcept { return bulk_length_; }
  // Empty once the memory has been given back.
  [[nodiscard]] const Pieces& bulk() const noexcept { return bulk_; }
  [[nodiscard]] Bytes closing_frame() const noexcept {
    return Bytes{buffer_.get(), used_}.subspan(frames().size());
  }

  void give_bulk_back() noexcept { bulk_.clear(); }
  // Also drops the closing frame. Returns the one that announced the bulk.
  Frame disown_bulk() noexcept;
  void clear() noexcept;

 private:
  // Returns the place of the inline bytes.
  std::byte* append(Frame frame) noexcept;
  void announce(Frame frame, const Pieces& body) noexcept;

  BulkRules rules_;
  std::unique_ptr<std::byte[]> buffer_;
  size_t used_ = 0;
  uint32_t acknowledged_ = 0;
  uint32_t told_ = 0;
  uint32_t bulk_length_ = 0;
  size_t bulk_place_ = 0;
  Pieces bulk_;
};

}  // namespace dapple::net
