// Zones and what is made in them. No carrier knows of zones or keys.
#pragma once

#include "dapl/transport/transport.h"
#include "providers/net/engine.h"
#include "providers/net/random.h"
#include "providers/net/receives.h"

namespace dapple::net {

// Makes keys that are unpredictable, never zero, and not repeated until all others have been used.
class KeyMaker {
 public:
  // Under the table's lock.
  uint32_t fresh_key(KeyTable& table) noexcept;

 private:
  std::array<uint32_t, 4> secret_ = random_value<std::array<uint32_t, 4>>();
  uint32_t keys_made_ = 0;
};

class NetZone final : public Zone {
 public:
  NetZone(Engine& engine, KeyMaker& key_maker) noexcept : engine_{engine}, key_maker_{key_maker} {}

  std::unique_ptr<Publication> publish(Grant& grant) override;
  std::unique_ptr<SharedQueue> create_shared_queue(uint32_t depth, uint32_t max_segments) override;

 private:
  Engine& engine_;
  KeyMaker& key_maker_;
};

// Null for null.
SharedBuffers* buffers_of(SharedQueue* queue) noexcept;

}  // namespace dapple::net
