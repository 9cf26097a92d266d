#include "providers/net/pieces.h"

#include <algorithm>

#include "base/memory.h"

namespace dapple::net {

uint32_t Pieces::length() const noexcept {
  uint32_t total = 0;
  for (const Piece& piece : all()) total += piece.length;
  return total;
}

bool Pieces::rests_on(const Grant& grant) const noexcept {
  return std::ranges::any_of(
      all(), [&](const Piece& piece) { return piece.region == &grant || piece.key == grant.key; });
}

void Pieces::gather(std::byte* to) const noexcept {
  for (const Piece& piece : all()) {
    copy_bytes(to, piece.data, piece.length);
    to += piece.length;
  }
}

void Pieces::scatter(std::span<const std::byte> from) const noexcept {
  for (const Piece& piece : all()) {
    copy_tail_last(piece.data, from.data(), piece.length);
    from = from.subspan(piece.length);
  }
}

// The whole segment must be granted, so that a transfer that overruns its grant changes nothing.
bool Locator::add_piece(Grant* grant, Scope scope, const Segment& segment, uint32_t right, Range range,
                        Pieces& pieces) noexcept {
  if (grant == nullptr || !grant->allow(scope, segment.virtual_address, segment.segment_length, right))
    return false;
  const uint64_t start = grant->extent.real(segment.virtual_address) + range.offset;
  const bool writing = right != local_read && right != remote_read;
  if (writing && range.probe == Probe::whole
          ? !probe_.writable(*grant, start, range.length)
          : !passes(range.probe, grant->probed, start, range.length, writing)) {
    return false;
  }
  if (range.length != 0)
    pieces.add(
        {at_address(start), range.length, grant->key, grant->region != nullptr ? grant->region : grant});
  return true;
}

bool Locator::find_local(uint32_t zone, std::span<const Segment> segments, uint32_t right, Range range,
                         Pieces& pieces) noexcept {
  for (const Segment& segment : segments) {
    if (range.length == 0) break;
    if (range.offset >= segment.segment_length) {
      range.offset -= segment.segment_length;
      continue;
    }
    const uint32_t length = std::min(range.length, segment.segment_length - range.offset);
    if (!add_piece(table_.region(segment.lmr_context), {zone, 0}, segment, right,
                   {range.offset, length, range.probe}, pieces))
      return false;
    range.offset = 0;
    range.length -= length;
  }
  return range.length == 0;
}

bool Locator::find_remote(Scope scope, const Segment& target, uint32_t right, Range range,
                          Pieces& pieces) noexcept {
  if (target.segment_length == 0) return true;
  Grant* const region = table_.region(target.lmr_context);
  return add_piece(region != nullptr ? region : table_.open_binding(scope, target.lmr_context), scope, target,
                   right, range, pieces);
}

}  // namespace dapple::net
