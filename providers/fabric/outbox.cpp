#include "providers/fabric/outbox.h"

#include <cstring>

namespace dapple::fabric {

uint32_t Loan::take(const Pieces& pieces) noexcept {
  uint32_t length = 0;
  for (const Pieces::Piece& piece : pieces.all().first(std::min(pieces.all().size(), most_pieces))) {
    vectors_[count_] = {piece.data, piece.length};
    grants_[count_++] = piece.grant;
    for (Grant* grant = piece.grant; grant != nullptr; grant = grant->region) ++grant->loans;
    length += piece.length;
  }
  return length;
}

void Loan::give_back() noexcept {
  while (count_ != 0) {
    for (Grant* grant = grants_[--count_]; grant != nullptr; grant = grant->region) --grant->loans;
  }
}

bool Loan::rests_on(const Grant& grant) const noexcept {
  return std::ranges::any_of(std::span{grants_}.first(count_), [&](const Grant* lent) {
    return lent != nullptr && (lent == &grant || lent->region == &grant);
  });
}

bool Outbox::put(Frame frame, Bytes inline_bytes) noexcept {
  if (!has_room(inline_bytes.size())) return false;
  frame.inline_length = static_cast<uint16_t>(inline_bytes.size());
  std::ranges::copy(inline_bytes, append(frame));
  return true;
}

std::byte* Outbox::append(Frame frame) noexcept {
  frame.acknowledged = told_ = acknowledged_;
  std::byte* const header = buffer_.get() + used_;
  std::memcpy(header, &frame, sizeof frame);
  used_ += sizeof frame + frame.inline_length;
  return header + sizeof frame;
}

void Outbox::clear() noexcept {
  used_ = 0;
  bulk_.give_back();
}

}  // namespace dapple::fabric
