#include "providers/shm/peer_blocks.h"

namespace dapple::shm {

bool PeerBlocks::select(uint64_t id, uint32_t key) noexcept {
  const auto found = blocks_.find(id);
  if (found == blocks_.end()) {
    if (!asking_) {
      asking_ = send_message(socket_, {.type = Message::Type::map_query, .allocation = id, .key = key}) == 0;
    }
    return false;
  }
  current_id_ = id;
  current_ = {found->second.start(), found->second.size()};
  return true;
}

void PeerBlocks::add(const Message& reply, const Fd& file) {
  // Nothing says when the peer frees a block, so all are dropped now and then, and the live ones asked for
  // again.
  constexpr size_t most_blocks = 256;
  if (!std::exchange(asking_, false)) return;
  current_id_ = 0;
  current_ = {};
  if (blocks_.size() == most_blocks) blocks_.clear();
  Mapping& block = blocks_[reply.allocation];
  if (file) block = Mapping{file, reply.allocation_size};
}

}  // namespace dapple::shm
