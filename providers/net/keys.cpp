#include "providers/net/keys.h"

#include <algorithm>

#include "base/memory.h"
#include "dapl/grant.h"

namespace dapple::net {

uint32_t Pieces::length() const noexcept {
  uint32_t total = 0;
  for (const Piece& piece : all()) total += piece.length;
  return total;
}

bool Pieces::rests_on(const Grant& grant) const noexcept {
  return std::ranges::any_of(all(), [&](const Piece& piece) {
    return piece.grant != nullptr && (piece.grant == &grant || piece.grant->region == &grant);
  });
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

// A Feistel network, so a permutation of the counter.
uint32_t KeyTable::fresh_key() noexcept {
  for (;;) {
    uint32_t key = keys_made_++;
    for (const uint32_t round : secret_) {
      uint32_t mixed = ((key & 0xffff) ^ round) * 0x9e3779b1;
      mixed = (mixed ^ mixed >> 15) * 0x85ebca6b;
      key = key << 16 | (key ^ mixed) >> 16;
    }
    if (key != 0 && grants_.count(key) == 0) return key;
  }
}

void KeyTable::erase(Grant& grant) noexcept {
  probe_.forget();
  if (grant.is_linked()) grants_.erase(grants_.iterator_to(grant));
}

Grant* KeyTable::find(Scope scope, uint32_t key) noexcept {
  const auto found = grants_.find(key);
  if (found == grants_.end() || found->zone != scope.zone) return nullptr;
  return found->only_link == 0 || found->only_link == scope.link ? &*found : nullptr;
}

bool KeyTable::can_touch(Grant& grant, uint64_t start, Range range, uint32_t right) noexcept {
  if (range.copier == Copier::kernel) return true;
  // Checking every page of a bulk would cost a fifth of its time.
  constexpr uint32_t end_length = 9000;
  const bool writing = right != local_read && right != remote_read;
  if (range.copier == Copier::provider && range.length > 2 * end_length) {
    return is_mapped(start, range.length) && is_accessible(start, end_length, writing) &&
           is_accessible(start + range.length - end_length, end_length, writing);
  }
  if (writing) return probe_.writable(start, range.length, grant.extent);
  if (range.copier == Copier::poster && grant.was_read) return true;
  return grant.was_read = is_accessible(start, range.length, false);
}

// The whole segment must be granted, so that a transfer that overruns its grant changes nothing.
bool KeyTable::add_piece(Grant* grant, const Segment& segment, uint32_t right, Range range,
                         Pieces& pieces) noexcept {
  if (grant == nullptr) return false;
  const auto start = locate(grant->extent, segment.virtual_address, segment.segment_length, right);
  if (!start || !can_touch(*grant, *start + range.offset, range, right)) return false;
  if (range.length != 0) pieces.add({at_address(*start + range.offset), range.length, grant});
  return true;
}

bool KeyTable::find_local(const Zone* zone, std::span<const Segment> segments, uint32_t right, Range range,
                          Pieces& pieces) noexcept {
  for (const Segment& segment : segments) {
    if (range.length == 0) break;
    if (range.offset >= segment.segment_length) {
      range.offset -= segment.segment_length;
      continue;
    }
    const uint32_t length = std::min(range.length, segment.segment_length - range.offset);
    Grant* const grant = find({zone, 0}, segment.lmr_context);
    if (grant != nullptr && grant->region != nullptr) return false;
    if (!add_piece(grant, segment, right, {range.offset, length, range.copier}, pieces)) return false;
    range.offset = 0;
    range.length -= length;
  }
  return range.length == 0;
}

bool KeyTable::find_remote(Scope scope, const Segment& target, uint32_t right, Range range,
                           Pieces& pieces) noexcept {
  return target.segment_length == 0 ||
         add_piece(find(scope, target.lmr_context), target, right, range, pieces);
}

Grant* KeyTable::find_window(Scope scope, uint32_t key) noexcept {
  Grant* const grant = find(scope, key);
  return grant != nullptr && grant->region != nullptr ? grant : nullptr;
}

}  // namespace dapple::net
