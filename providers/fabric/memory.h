// Zones and what is made in them. None of these is known to libfabric.
#pragma once

#include "dapl/transport.h"
#include "providers/fabric/engine.h"
#include "providers/fabric/receives.h"

namespace dapple::fabric {

class NetZone final : public Zone {
 public:
  explicit NetZone(Engine& engine) noexcept : engine_{engine} {}

  std::unique_ptr<Region> register_memory(const Extent& extent) override;
  std::unique_ptr<Window> create_window(bool one_link) override;
  std::unique_ptr<SharedQueue> create_shared_queue(uint32_t depth, uint32_t max_segments) override;

 private:
  Engine& engine_;
};

// Under the engine's lock and that of the link's request queue.
void bind_window(const Binding& binding, LinkId link) noexcept;

// Null for null.
SharedBuffers* buffers_of(SharedQueue* queue) noexcept;

}  // namespace dapple::fabric
