#include "providers/shm/adapter.h"

#include <linux/capability.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdio>

#include "base/log.h"
#include "base/network.h"
#include "base/settings.h"
#include "base/this_host.h"
#include "base/valgrind.h"
#include "providers/shm/link.h"
#include "providers/shm/listener.h"
#include "providers/shm/module.h"
#include "providers/shm/shared_receives.h"

namespace dapple::shm {
namespace {

bool staging_is_forced() {
  constexpr std::array<std::string_view, 2> paths{"direct", "staged"};
  return choice_setting("DAPPLE_SHM_COPY", paths).value_or(valgrind::is_running ? 1 : 0) == 1;
}

// Whether Yama lets this process into another that is not its descendant. Each peer is tried regardless.
bool ptrace_scope_allows_peers() {
  const std::unique_ptr<FILE, int (*)(FILE*)> file{std::fopen("/proc/sys/kernel/yama/ptrace_scope", "re"),
                                                   std::fclose};
  const int scope = file ? std::fgetc(file.get()) : '0';
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> capabilities{};
  const bool privileged = syscall(SYS_capget, &header, capabilities.data()) == 0 &&
                          (capabilities[0].effective & CAP_TO_MASK(CAP_SYS_PTRACE)) != 0;
  return scope == '0' || (scope != '3' && privileged);
}

uint64_t random_id() {
  auto id = static_cast<uint64_t>(Clock::now().time_since_epoch().count());
  [[maybe_unused]] const ssize_t filled = getrandom(&id, sizeof id, GRND_NONBLOCK);
  return id;
}

// Zero unless /proc numbers processes as this one does: revocation looks up the peer's threads there.
uint64_t pid_namespace() {
  std::array<char, 16> self{};
  if (readlink("/proc/self", self.data(), self.size() - 1) < 0 || self.data() != std::to_string(getpid()))
    return 0;
  struct stat status {};
  return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

// Open MPI ignores loopback, so a real interface is reported if there is one. No traffic goes there.
in_addr reported_address() {
  for (const InterfaceAddress& candidate : interface_addresses()) {
    if (candidate.up && !candidate.loopback) return candidate.address;
  }
  return {htonl(INADDR_LOOPBACK)};
}

DeviceInfo describe(bool direct) {
  constexpr uint32_t deepest = 65536;
  constexpr uint32_t reads = 128;
  return {.name = "shm",
          .vendor = "Dapple",
          .address = ip_address(reported_address()),
          .max_endpoints = 1U << 20,
          .max_evds = board_count,
          .max_evd_length = 1U << 22,
          .max_zones = 1U << 20,
          .max_regions = key_count,
          .max_region_size = UINT64_MAX,
          .max_queue_depth = deepest,
          .max_segments = most_segments,
          .max_read_segments = most_segments,
          .max_message_size = 1U << 31,
          .max_reads_in = reads,
          .max_reads_out = reads,
          .max_connect_data = most_private_data,
          .max_accept_data = most_private_data,
          .max_reject_data = most_private_data,
          .mtu = 4096,
          .max_windows = key_count,
          .one_link_windows = true,
          .invalidation = true,
          .max_shared_queues = 1U << 20,
          .max_shared_depth = deepest,
          .atomics = true,
          .immediate_data = true,
          .zero_based = true,
          .choice =
              "shared memory, which reaches this host only; the address is the first interface's that is up",
          .attributes = {{"DAT_IB_PROVIDER_NAME", "SHM"},
                         {"DAT_IB_DEVICE_NAME", "shm"},
                         {"DAT_IB_CONNECTIVITY_MODE", "DIRECT"},
                         {"DAT_IB_PORT_STATUS", "ACTIVE"},
                         {"DAT_IB_UD", "FALSE"},
                         {"DAPPLE_SHM_COPY", direct ? "direct" : "staged"}}};
}

class ShmZone final : public Zone {
 public:
  explicit ShmZone(Adapter& adapter) : adapter_{adapter} {}

  std::unique_ptr<Publication> publish(Grant& grant) override { return adapter_.keys().publish(grant); }
  std::unique_ptr<SharedQueue> create_shared_queue(uint32_t /*depth*/, uint32_t /*max_segments*/) override {
    return std::make_unique<SharedReceives>(adapter_.reactor(), nullptr);
  }

 private:
  Adapter& adapter_;
};

}  // namespace

const TransportModule transport_module{[](Host& host, const AdapterSpec&) -> std::unique_ptr<Device> {
  return std::make_unique<Adapter>(host);
}};

// The progress thread keeps `life` until it exits, which is before the segment is unmapped.
Adapter::Adapter(Host& host)
    : reactor_{host.reactor()},
      file_{create_memory_file("dapple-adapter", sizeof(AdapterSegment))},
      mapping_{file_},
      keys_{host.keys(), segment()},
      show_life_{reactor_, [this] {
                   if (pthread_mutex_trylock(&segment().life) != 0)
                     log(Level::warning, "peers will not see this process's death before they copy");
                 }} {
  pthread_mutexattr_t robust;
  pthread_mutexattr_init(&robust);
  pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
  const bool shows_life = pthread_mutex_init(&segment().life, &robust) == 0;
  pthread_mutexattr_destroy(&robust);

  segment().id = random_id();
  identity_ = {.id = segment().id,
               .id_address = address_of(&identity_.id),
               .pid_namespace = pid_namespace(),
               .allows_direct_copy = !staging_is_forced() && shows_life ? 1U : 0U,
               .takes_remote_fences = remote_fence::available() ? 1U : 0U};
  info_ =
      describe(identity_.allows_direct_copy != 0 && identity_.pid_namespace != 0 &&
               ptrace_scope_allows_peers() && can_read_from(getpid(), identity_.id_address, identity_.id));
  if (shows_life) show_life_.schedule();
}

std::unique_ptr<Zone> Adapter::create_zone() { return std::make_unique<ShmZone>(*this); }

std::unique_ptr<Source> Adapter::create_source(Lock& lock, uint32_t /*length*/) {
  return std::make_unique<ShmSource>(*this, lock);
}

uint32_t Adapter::take_board() {
  if (!free_boards_.empty()) {
    const uint32_t board = free_boards_.back();
    free_boards_.pop_back();
    return board;
  }
  if (boards_used_ == board_count) {
    throw Failure{out_of(DAT_RESOURCE_TEVD), Step::limit,
                  "an adapter holds at most " + std::to_string(board_count) + " completion EVDs"};
  }
  free_boards_.reserve(std::bit_ceil(boards_used_ + 1));  // So that returning one cannot fail.
  mapping_.map_board(file_, boards_used_);
  return boards_used_++;
}

std::unique_ptr<Listener> Adapter::listen(DAT_CONN_QUAL qualifier, ListenerOwner& owner) {
  return start_listener(*this, qualifier, owner);
}

bool Adapter::reaches(const Remote& remote) const {
  return is_this_host(ip_host(remote.address), ip_host(info_.address));
}

// Without a socket, the link is left for the caller to end.
std::unique_ptr<Link> Adapter::dial(Fd socket, const LinkSpec& spec, const Remote& remote, PrivateData data) {
  Fd file = create_memory_file("dapple-connection", sizeof(ConnectionSegment));
  auto link = std::make_unique<ShmLink>(*this, spec,
                                        std::make_shared<Mapping>(file, sizeof(ConnectionSegment)), true);
  if (socket) link->dial(std::move(socket), std::move(file), remote.qualifier, data);
  return link;
}

std::unique_ptr<Link> Adapter::connect(const LinkSpec& spec, const Remote& remote, PrivateData data) {
  if (reaches(remote)) return dial(create_socket(), spec, remote, data);
  std::unique_ptr<Link> link = dial({}, spec, remote, data);
  spec.owner.explain({while_connecting, "open the adapter named dapple",
                      "that is not this host, and shared memory reaches no other"});
  spec.owner.ended(Ending::unreachable);
  return link;
}

std::unique_ptr<Link> Adapter::connect_if_listening(const LinkSpec& spec, const Remote& remote,
                                                    PrivateData data) {
  if (!reaches(remote)) return nullptr;
  Fd socket = create_socket();
  const int failure = connect_socket(socket, remote.qualifier);
  const bool listening = failure == 0 ? trusted_process(socket).has_value() : failure == EAGAIN;
  return listening ? dial(std::move(socket), spec, remote, data) : nullptr;
}

std::shared_ptr<Peer> Adapter::meet(pid_t process, const Fd& segment, const Greeting& greeting) {
  const Identity& theirs = greeting.identity;
  if (peers_.size() > 2 * peers_at_last_sweep_) {
    std::erase_if(peers_, [](const auto& entry) { return entry.second.expired(); });
    peers_at_last_sweep_ = peers_.size();
  }
  std::weak_ptr<Peer>& known = peers_[{process, theirs.id}];
  std::shared_ptr<Peer> peer = known.lock();
  if (!peer) known = peer = std::make_shared<Peer>(process, segment, theirs, identity_);
  peer->map_boards(segment, greeting);
  return peer;
}

}  // namespace dapple::shm
