// dapple-shm's Device: the segment that peers map, and the makers of everything else.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "dapl/transport.h"
#include "providers/shm/key_table.h"
#include "providers/shm/mapping.h"
#include "providers/shm/peer.h"

namespace dapple::shm {

class ShmZone final : public Zone {
 public:
  ShmZone(KeyTable& keys, Reactor& reactor, uint32_t id) : keys_{keys}, reactor_{reactor}, id_{id} {}

  [[nodiscard]] uint32_t id() const noexcept { return id_; }

  std::unique_ptr<Region> register_memory(const Extent& extent) override {
    return keys_.create_region(id_, extent);
  }
  std::unique_ptr<Window> create_window(bool one_link) override { return keys_.create_window(id_, one_link); }
  std::unique_ptr<SharedQueue> create_shared_queue(uint32_t depth, uint32_t max_segments) override;

 private:
  KeyTable& keys_;
  Reactor& reactor_;
  uint32_t id_;
};

// Calls are under the adapter's mutex.
class Adapter final : public Device {
 public:
  explicit Adapter(Host& host);

  [[nodiscard]] const DeviceInfo& info() const noexcept override { return info_; }
  std::unique_ptr<Zone> create_zone() override;
  std::unique_ptr<Source> create_source(Lock& lock, uint32_t length) override;
  std::unique_ptr<Listener> listen(DAT_CONN_QUAL qualifier, ListenerOwner& owner) override;
  std::unique_ptr<Link> connect(const LinkSpec& spec, const Remote& remote, PrivateData data) override;

  [[nodiscard]] Reactor& reactor() const noexcept { return reactor_; }
  [[nodiscard]] AdapterSegment& segment() const noexcept { return mapping_.as<AdapterSegment>(); }
  [[nodiscard]] const Fd& segment_file() const noexcept { return file_; }
  [[nodiscard]] const Identity& identity() const noexcept { return identity_; }
  KeyTable& keys() noexcept { return keys_; }

  // Never zero.
  uint32_t next_id() noexcept { return ++last_id_ != 0 ? last_id_ : ++last_id_; }
  uint32_t take_board();
  void return_board(uint32_t board) noexcept { free_boards_.push_back(board); }
  std::shared_ptr<Peer> meet(pid_t process, const Fd& segment, const Identity& theirs);

 private:
  bool is_this_host(in_addr host);

  Reactor& reactor_;
  Fd file_;
  Mapping mapping_;
  Identity identity_{};
  DeviceInfo info_;
  KeyTable keys_;
  uint32_t last_id_ = 0;
  uint32_t boards_used_ = 0;
  std::vector<uint32_t> free_boards_;
  std::map<std::pair<pid_t, uint64_t>, std::weak_ptr<Peer>> peers_;
  size_t peers_at_last_sweep_ = 0;
  Task show_life_;
};

}  // namespace dapple::shm
