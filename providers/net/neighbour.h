// Another adapter, and what all our connections to it share. All calls are under the engine's lock.
//
// A consumer may answer a request on another connection than the one that brought it: Open MPI has two to
// each peer. Its reply then carries an early copy of that connection's acknowledgement, and saves a packet.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <unordered_map>
#include <utility>

#include "base/interface.h"
#include "base/reactor.h"

namespace dapple::net {

class Session;

class Neighbour {
 public:
  class Connection : public Interface {
   public:
    // Called while another session takes its input, so it must not advance any carrier.
    virtual void acknowledged_early(uint32_t sequence) noexcept = 0;
  };

  // By the number that this adapter gave in its greeting.
  std::unordered_map<uint32_t, Connection*> connections;

  // The sessions on which each side made its latest request, unless they have closed.
  Session* last_asked = nullptr;
  Session* last_posted = nullptr;
  Clock::time_point asked_at{};
  bool replies_quickly = false;  // Our consumer does, so its reply can carry the acknowledgement.
};

// Connections keep their neighbour alive.
class Neighbours {
 public:
  // `identity` is the random number by which an adapter on that host introduces itself.
  std::shared_ptr<Neighbour> find(uint32_t host, uint64_t identity) {
    if (known_.size() >= sweep_at_) {
      std::erase_if(known_, [](const auto& entry) { return entry.second.expired(); });
      sweep_at_ = 2 * known_.size() + 1;
    }
    std::weak_ptr<Neighbour>& entry = known_[{host, identity}];
    std::shared_ptr<Neighbour> neighbour = entry.lock();
    if (!neighbour) entry = neighbour = std::make_shared<Neighbour>();
    return neighbour;
  }

 private:
  std::map<std::pair<uint32_t, uint64_t>, std::weak_ptr<Neighbour>> known_;
  size_t sweep_at_ = 1;
};

}  // namespace dapple::net
