// A work's own segments, checked and turned into addresses.
#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/cpu.h"
#include "base/memory.h"
#include "dapl/transport/probe.h"
#include "providers/shm/keys.h"
#include "providers/shm/tuning.h"

namespace dapple::shm {

[[nodiscard]] inline bool passes(Probe probe, const Granted& range, uint64_t length, bool writing) noexcept {
  return passes(probe, range.entry->rights, range.address, length, writing);
}

// To or from the bulk ring. The C library takes the string instruction for longer copies, and short steps
// avoid it: on lines that the peer holds it is slow to start, and on some processors slow throughout.
inline void copy_bulk(std::byte* to, const std::byte* from, size_t length, bool in_steps) noexcept {
  const size_t step = in_steps ? tuning::copy_step : length;
  for (size_t done = 0; done < length; done += step)
    copy_bytes(to + done, from + done, std::min(step, length - done));
}

// Into a slot. The peer is polling the first line, so the end goes first.
__attribute__((no_sanitize("thread"))) inline void fill_payload(std::byte* to, const std::byte* from,
                                                                size_t length) noexcept {
  using Word [[gnu::aligned(1), gnu::may_alias]] = uint64_t;
  if (length < sizeof(Word)) return copy_short(to, from, length);
  for (size_t end = length; end > sizeof(Word); end -= sizeof(Word)) {
    const size_t start = end - sizeof(Word);
    *reinterpret_cast<volatile Word*>(to + start) = *reinterpret_cast<const Word*>(from + start);
  }
  *reinterpret_cast<volatile Word*>(to) = *reinterpret_cast<const Word*>(from);
}

// The end of a transfer from the bulk ring.
inline void copy_bulk_tail_last(std::byte* to, const std::byte* from, size_t length, bool in_steps) noexcept {
  const size_t body = length - std::min(length, tail_size);
  copy_bulk(to, from, body, in_steps);
  store_tail(to + body, from + body, length - body);
}

// From a slot. Clients poll the last word, which must not be seen in part.
inline void copy_payload(std::byte* to, const std::byte* from, size_t length) noexcept {
  if ((address_of(to) | length) % tail_size == 0) [[likely]]
    return copy_words(to, from, length);
  const size_t body = length - std::min(length, tail_size);
  copy_short(to, from, body);
  store_tail(to + body, from + body, length - body);
}

class Buffers {
 public:
  // Covers the first `length` bytes of the work. False if a segment among them is not the work's to use.
  [[nodiscard]] bool resolve(const KeyView& view, const Work& work, uint32_t length, Probe probe) noexcept {
    const uint32_t right = local_right(work.op);
    count_ = 0;
    for (const Segment& segment : work.segments()) {
      if (length == 0) break;
      const uint32_t used = std::min(length, segment.segment_length);
      const Granted range = check_own_key(view, segment.lmr_context, segment.virtual_address, used, right);
      if (range ? !passes(probe, range, used, right == local_write) : !goes_inline(work, segment))
        return false;
      pieces_[count_++] = {at_address(range ? range.address : segment.virtual_address), used};
      length -= used;
    }
    return true;
  }

  void assign(uint64_t address, uint32_t length) noexcept {
    pieces_[0] = {at_address(address), length};
    count_ = 1;
  }

  // Calls `visit(start, length)` for each piece of that part.
  template <class Visitor>
  void for_each_piece(size_t offset, size_t length, Visitor visit) const noexcept {
    for (const iovec& piece : std::span{pieces_.data(), count_}) {
      if (length == 0) return;
      if (offset >= piece.iov_len) {
        offset -= piece.iov_len;
        continue;
      }
      const size_t used = std::min(length, piece.iov_len - offset);
      visit(static_cast<std::byte*>(piece.iov_base) + offset, used);
      offset = 0;
      length -= used;
    }
  }

  void gather(size_t offset, size_t length, std::byte* to, bool in_steps = true) const noexcept {
    for_each_piece(offset, length, [&](const std::byte* piece, size_t size) {
      copy_bulk(to, piece, size, in_steps);
      to += size;
    });
  }

  void scatter(size_t offset, size_t length, const std::byte* from, bool ends_transfer,
               bool in_steps = true) const noexcept {
    const size_t body = ends_transfer ? length - std::min(length, tail_size) : length;
    for_each_piece(offset, body, [&](std::byte* piece, size_t size) {
      copy_bulk(piece, from, size, in_steps);
      from += size;
    });
    for_each_piece(offset + body, length - body, [&](std::byte* piece, size_t size) {
      store_tail(piece, from, size);
      from += size;
    });
  }

 private:
  static bool goes_inline(const Work& work, const Segment& segment) noexcept {
    return work.kept() ||
           (is_inline(work) && is_accessible(segment.virtual_address, segment.segment_length, false));
  }

  size_t count_ = 0;
  std::array<iovec, most_segments> pieces_;
};

}  // namespace dapple::shm
