#include "providers/net/outbox.h"

#include <cstring>

namespace dapple::net {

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

void Outbox::announce(Frame frame, const Pieces& body) noexcept {
  for (const Pieces::Piece& piece : body.all()) bulk_.add(piece);
  frame.bulk_length = bulk_length_ = body.length();
  append(frame);
  bulk_place_ = used_;
}

Frame Outbox::disown_bulk() noexcept {
  give_bulk_back();
  used_ = bulk_place_;
  Frame announcement;
  std::memcpy(&announcement, buffer_.get() + used_ - sizeof announcement, sizeof announcement);
  return announcement;
}

void Outbox::clear() noexcept {
  used_ = 0;
  bulk_length_ = 0;
  give_bulk_back();
}

}  // namespace dapple::net
