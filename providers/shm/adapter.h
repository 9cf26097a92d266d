// dapple-shm's Device: the segment that peers map, and the makers of everything else.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "dapl/transport/transport.h"
#include "providers/shm/adapter_mapping.h"
#include "providers/shm/peer.h"
#include "providers/shm/published_keys.h"

namespace dapple::shm {

// Calls are under the adapter's mutex.
class Adapter final : public Device {
 public:
  explicit Adapter(Host& host);

  [[nodiscard]] const DeviceInfo& info() const noexcept override { return info_; }
  std::unique_ptr<Zone> create_zone() override;
  std::unique_ptr<Source> create_source(Lock& lock, uint32_t length) override;
  std::unique_ptr<Listener> listen(DAT_CONN_QUAL qualifier, ListenerOwner& owner) override;
  std::unique_ptr<Link> connect(const LinkSpec& spec, const Remote& remote, PrivateData data) override;

  // For an adapter that has a second transport.
  void report_address(const Address& address) noexcept { info_.address = address; }
  [[nodiscard]] bool reaches(const Remote& remote) const;
  // Null, having said nothing to the owner, unless a process of this user's listens there through shared
  // memory.
  std::unique_ptr<Link> connect_if_listening(const LinkSpec& spec, const Remote& remote, PrivateData data);

  [[nodiscard]] Reactor& reactor() const noexcept { return reactor_; }
  [[nodiscard]] AdapterSegment& segment() const noexcept { return mapping_.segment(); }
  [[nodiscard]] Board& board(uint32_t index) const noexcept { return mapping_.board(index); }
  [[nodiscard]] const Fd& segment_file() const noexcept { return file_; }
  [[nodiscard]] const Identity& identity() const noexcept { return identity_; }
  PublishedKeys& keys() noexcept { return keys_; }
  uint32_t& wide_rings() noexcept { return wide_rings_; }

  uint32_t take_board();
  void return_board(uint32_t board) noexcept { free_boards_.push_back(board); }
  std::shared_ptr<Peer> meet(pid_t process, const Fd& segment, const Greeting& greeting);

 private:
  std::unique_ptr<Link> dial(Fd socket, const LinkSpec& spec, const Remote& remote, PrivateData data);

  Reactor& reactor_;
  Fd file_;
  AdapterMapping mapping_;
  Identity identity_{};
  DeviceInfo info_;
  PublishedKeys keys_;
  uint32_t wide_rings_ = 0;
  uint32_t boards_used_ = 0;
  std::vector<uint32_t> free_boards_;
  std::map<std::pair<pid_t, uint64_t>, std::weak_ptr<Peer>> peers_;
  size_t peers_at_last_sweep_ = 0;
  Task show_life_;
};

}  // namespace dapple::shm
