// The next message of a connection, and the bulk that may follow it.
#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/memory.h"
#include "providers/fabric/keys.h"
#include "providers/fabric/wire.h"

namespace dapple::fabric {

// A consumer's memory while libfabric reads or writes it. The grants under it cannot go meanwhile.
class Loan {
 public:
  static constexpr size_t most_pieces = 4;  // libfabric's limit.

  // Takes as many pieces as fit, and returns their length.
  uint32_t take(const Pieces& pieces) noexcept;
  void give_back() noexcept;

  [[nodiscard]] bool empty() const noexcept { return count_ == 0; }
  [[nodiscard]] std::span<const iovec> vectors() const noexcept { return {vectors_.data(), count_}; }
  [[nodiscard]] bool rests_on(const Grant& grant) const noexcept;

 private:
  std::array<iovec, most_pieces> vectors_{};
  std::array<Grant*, most_pieces> grants_{};
  size_t count_ = 0;
};

class Outbox {
 public:
  enum class Result { done, partly_done, full, faulted };

  Outbox() : buffer_{std::make_unique_for_overwrite<std::byte[]>(most_message)} {}

  // False if it does not fit.
  [[nodiscard]] bool put(Frame frame, Bytes inline_bytes = {}) noexcept;

  // Puts the next part of a transfer, from `offset`, and advances that. `find(Range, Pieces&)` checks the
  // memory. The last bytes of a transfer always travel inline, so that the receiver stores them itself.
  template <class Find>
  [[nodiscard]] Result put_part(Frame frame, uint32_t& offset, Find find) noexcept {
    const uint32_t left = frame.length - offset;
    const bool in_bulk = left > most_inline;
    if (!has_room(in_bulk ? tail_size : left)) return Result::full;
    frame.offset = offset;
    if (in_bulk) {
      Pieces body;
      if (!find(Range{offset, std::min(left - uint32_t{tail_size}, most_bulk), Copier::kernel}, body))
        return Result::faulted;
      frame.bulk_length = bulk_.take(body);
    }
    Pieces rest;
    if (!in_bulk || left - frame.bulk_length == tail_size) {
      frame.inline_length = static_cast<uint16_t>(left - frame.bulk_length);
      if (!find(Range{frame.inline_offset(), frame.inline_length}, rest)) {
        bulk_.give_back();
        return Result::faulted;
      }
    }
    rest.gather(append(frame));
    offset = frame.is_last() ? 0 : frame.end_offset();
    return frame.is_last() ? Result::done : Result::partly_done;
  }

  [[nodiscard]] bool has_room(size_t inline_length) const noexcept {
    return bulk_.empty() && used_ + sizeof(Frame) + inline_length <= most_message;
  }
  [[nodiscard]] bool empty() const noexcept { return used_ == 0; }
  [[nodiscard]] iovec message() const noexcept { return {buffer_.get(), used_}; }
  [[nodiscard]] const Loan& bulk() const noexcept { return bulk_; }
  void clear() noexcept;

  // Goes into every frame from now on.
  void acknowledge(uint32_t sequence) noexcept { acknowledged_ = sequence; }
  [[nodiscard]] uint32_t acknowledged() const noexcept { return acknowledged_; }
  // Whether no frame has carried that yet.
  [[nodiscard]] bool owes_acknowledgement() const noexcept { return acknowledged_ != told_; }

 private:
  // Returns the place of the inline bytes.
  std::byte* append(Frame frame) noexcept;

  std::unique_ptr<std::byte[]> buffer_;
  size_t used_ = 0;
  Loan bulk_;
  uint32_t acknowledged_ = 0;
  uint32_t told_ = 0;
};

}  // namespace dapple::fabric
