// The objects that the core has one of, and each transport one of its own. Links are not among them: each
// belongs to one transport, so a message meets nothing here but the source.
#pragma once

#include "providers/shm/adapter.h"
#include "providers/shm/shared_receives.h"
#include "providers/shm/source.h"

namespace dapple::any {

// A sleeper sleeps on shared memory's futex, and the progress thread serves the remote side for it.
class JointSource final : public Source, public OwnsItsLines {
 public:
  JointSource(shm::Adapter& adapter, Device& device, Lock& lock, uint32_t length)
      : local{adapter, lock}, remote_{device.create_source(lock, length)} {}

  void poll() noexcept override;
  void drain() noexcept override;
  void set_attendance(Attendance attendance) noexcept override;
  [[nodiscard]] std::atomic<uint32_t>* futex() noexcept override { return local.futex(); }
  // Before its first remote link. Until then the remote side costs nothing.
  Source& use_remote() noexcept;

  shm::ShmSource local;

 private:
  std::unique_ptr<Source> remote_;
  bool remote_is_used_ = false;
  Attendance remote_attendance_ = Attendance::polling;
};

// The remote side has the buffers, and lends them to the local one.
class JointQueue final : public SharedQueue {
 public:
  JointQueue(Reactor& reactor, std::unique_ptr<SharedQueue> owner)
      : remote{std::move(owner)}, local{reactor, remote.get()} {}

  bool offer(const Work& receive, uint32_t token) noexcept override {
    return remote->offer(receive, token) && local.offer(receive, token);
  }
  void grow(uint32_t depth) noexcept override { remote->grow(depth); }
  bool arm_limit(uint32_t limit) noexcept override { return remote->arm_limit(limit); }
  [[nodiscard]] bool limit_reached() const noexcept override { return remote->limit_reached(); }

  const std::unique_ptr<SharedQueue> remote;
  shm::SharedReceives local;
};

class JointZone final : public Zone {
 public:
  JointZone(Host& host, shm::Adapter& adapter, Device& device, bool device_chooses_keys)
      : remote{device.create_zone()},
        host_{host},
        adapter_{adapter},
        device_chooses_keys_{device_chooses_keys} {}

  std::unique_ptr<Publication> publish(Grant& grant) override;
  std::unique_ptr<SharedQueue> create_shared_queue(uint32_t depth, uint32_t max_segments) override {
    return std::make_unique<JointQueue>(host_.reactor(), remote->create_shared_queue(depth, max_segments));
  }

  const std::unique_ptr<Zone> remote;

 private:
  Host& host_;
  shm::Adapter& adapter_;
  bool device_chooses_keys_;
};

enum class Way { local, remote };

// [all] The same, with one transport's parts in place of the joint ones.
LinkSpec parts_for(Way way, const LinkSpec& joint) noexcept;

}  // namespace dapple::any
