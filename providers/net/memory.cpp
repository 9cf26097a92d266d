#include "providers/net/memory.h"

#include <new>

namespace dapple::net {
namespace {

// Nothing needs publishing, since each access looks its key up. But a bulk may be under way when it ends.
class NetPublication final : public Publication, private Engine::Withdrawal {
 public:
  NetPublication(Engine& engine, const Grant& grant) : Withdrawal{{}, grant}, engine_{engine} {}

  void withdraw() noexcept override {
    engine_.keys().probe().forget();
    // A peer invalidates within a turn of the medium, which must not be entered again.
    if (grant.region != nullptr && static_cast<const Binding&>(grant).invalidated)
      return engine_.withdraw_before_release(*this);
    engine_.medium().withdraw(grant);
  }

 private:
  Engine& engine_;
};

class NetSharedQueue final : public SharedQueue {
 public:
  NetSharedQueue(Engine& engine, uint32_t depth, uint32_t max_segments)
      : engine_{engine}, buffers_{depth, max_segments} {}

  bool offer(const Work& receive, uint32_t token) noexcept override {
    const Engine::Guard guard{engine_};
    return buffers_.offer(receive, token);
  }

  void grow(uint32_t depth) noexcept override {
    const Engine::Guard guard{engine_};
    try {
      buffers_.grow(depth);
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the core holds back what does not fit.
    }
  }

  std::optional<uint32_t> lend() noexcept override {
    const std::lock_guard lock{engine_};
    return buffers_.lend();
  }

  bool arm_limit(uint32_t /*limit*/) noexcept override { return false; }

  [[nodiscard]] SharedBuffers& buffers() noexcept { return buffers_; }

 private:
  Engine& engine_;
  SharedBuffers buffers_;
};

}  // namespace

// A Feistel network, so a permutation of the counter.
uint32_t KeyMaker::fresh_key(KeyTable& table) noexcept {
  for (;;) {
    uint32_t key = keys_made_++;
    for (const uint32_t round : secret_) {
      uint32_t mixed = ((key & 0xffff) ^ round) * 0x9e3779b1;
      mixed = (mixed ^ mixed >> 15) * 0x85ebca6b;
      key = key << 16 | (key ^ mixed) >> 16;
    }
    if (key != 0 && table.region(key) == nullptr && table.binding(key) == nullptr) return key;
  }
}

std::unique_ptr<Publication> NetZone::publish(Grant& grant) {
  auto publication = std::make_unique<NetPublication>(engine_, grant);
  const Engine::Guard guard{engine_};
  if (grant.key == 0) grant.key = grant.remote_key = key_maker_.fresh_key(engine_.keys().table());
  if (grant.region == nullptr) engine_.medium().admit(grant);
  return publication;
}

std::unique_ptr<SharedQueue> NetZone::create_shared_queue(uint32_t depth, uint32_t max_segments) {
  return std::make_unique<NetSharedQueue>(engine_, depth, max_segments);
}

SharedBuffers* buffers_of(SharedQueue* queue) noexcept {
  return queue == nullptr ? nullptr : &static_cast<NetSharedQueue*>(queue)->buffers();
}

}  // namespace dapple::net
