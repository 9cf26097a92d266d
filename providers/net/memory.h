// Zones and what is made in them. No carrier knows of zones or keys.
#pragma once

#include "dapl/transport.h"
#include "providers/net/engine.h"
#include "providers/net/receives.h"

namespace dapple::net {

class NetZone final : public Zone {
 public:
  explicit NetZone(Engine& engine) noexcept : engine_{engine} {}

  std::unique_ptr<Region> register_memory(const Extent& extent) override;
  std::unique_ptr<Window> create_window(bool one_link) override;
  std::unique_ptr<SharedQueue> create_shared_queue(uint32_t depth, uint32_t max_segments) override;

 private:
  Engine& engine_;
};

// The two steps of a bind, under the engine's lock and that of the link's request queue. The first may end
// any connection, and a bind that is then flushed must grant nothing.
void unbind_window(const Binding& binding) noexcept;
void bind_window(const Binding& binding, LinkId link) noexcept;

// Null for null.
SharedBuffers* buffers_of(SharedQueue* queue) noexcept;

}  // namespace dapple::net
