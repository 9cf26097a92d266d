#include "providers/net/memory.h"

#include <new>

namespace dapple::net {
namespace {

class NetRegion final : public Region {
 public:
  NetRegion(Engine& engine, const Zone& zone, const Extent& extent) : engine_{engine} {
    const Engine::Guard guard{engine};
    grant_.key = engine.keys().fresh_key();
    grant_.extent = extent;
    grant_.zone = &zone;
    engine.admit(grant_);
  }
  ~NetRegion() override {
    const Engine::Guard guard{engine_};
    engine_.revoke(grant_);
  }

  [[nodiscard]] uint32_t local_key() const noexcept override { return grant_.key; }
  [[nodiscard]] uint32_t remote_key() const noexcept override { return grant_.key; }
  [[nodiscard]] Grant& grant() noexcept { return grant_; }

 private:
  Engine& engine_;
  Grant grant_;
};

class NetWindow final : public Window {
 public:
  NetWindow(Engine& engine, const Zone& zone, bool one_link) : engine_{engine}, one_link_{one_link} {
    grant_.zone = &zone;
  }
  ~NetWindow() override {
    const Engine::Guard guard{engine_};
    engine_.revoke(grant_);
  }

  uint32_t next_key() override {
    const Engine::Guard guard{engine_};
    return engine_.keys().fresh_key();
  }

  void unbind() noexcept { engine_.revoke(grant_); }

  void bind(const Binding& binding, LinkId link) noexcept {
    if (binding.extent.length == 0) return;
    grant_.key = binding.key;
    grant_.extent = binding.extent;
    grant_.region = &static_cast<NetRegion*>(binding.region)->grant();
    grant_.only_link = one_link_ ? link : 0;
    engine_.keys().insert(grant_);
  }

 private:
  Engine& engine_;
  bool one_link_;
  Grant grant_;
};

class NetSharedQueue final : public SharedQueue {
 public:
  NetSharedQueue(Engine& engine, const Zone& zone, uint32_t depth, uint32_t max_segments)
      : engine_{engine}, buffers_{&zone, depth, max_segments} {}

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

  bool arm_limit(uint32_t /*limit*/) noexcept override { return false; }

  [[nodiscard]] SharedBuffers& buffers() noexcept { return buffers_; }

 private:
  Engine& engine_;
  SharedBuffers buffers_;
};

}  // namespace

std::unique_ptr<Region> NetZone::register_memory(const Extent& extent) {
  return std::make_unique<NetRegion>(engine_, *this, extent);
}

std::unique_ptr<Window> NetZone::create_window(bool one_link) {
  return std::make_unique<NetWindow>(engine_, *this, one_link);
}

std::unique_ptr<SharedQueue> NetZone::create_shared_queue(uint32_t depth, uint32_t max_segments) {
  return std::make_unique<NetSharedQueue>(engine_, *this, depth, max_segments);
}

void unbind_window(const Binding& binding) noexcept {
  if (binding.window != nullptr) static_cast<NetWindow*>(binding.window)->unbind();
}

void bind_window(const Binding& binding, LinkId link) noexcept {
  if (binding.window != nullptr) static_cast<NetWindow*>(binding.window)->bind(binding, link);
}

SharedBuffers* buffers_of(SharedQueue* queue) noexcept {
  return queue == nullptr ? nullptr : &static_cast<NetSharedQueue*>(queue)->buffers();
}

}  // namespace dapple::net
