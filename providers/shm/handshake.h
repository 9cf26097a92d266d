// What passes over a connection's socket: the handshake, doorbells, and more memory to map.
#pragma once

#include <dat2/udat.h>
#include <netinet/in.h>
#include <sys/types.h>

#include <array>
#include <optional>
#include <span>

#include "base/fd.h"
#include "dapl/transport/transport.h"
#include "providers/shm/layout.h"

namespace dapple::shm {

// Of an open adapter.
struct Identity {
  uint64_t id;
  uint64_t id_address;     // Where `id` is in its process: reading it proves that direct copies work.
  uint64_t pid_namespace;  // Zero if unknown.
  uint32_t allows_direct_copy;
  uint32_t takes_remote_fences;
};

// Where one half of a link is notified.
struct BellAddress {
  uint32_t board;
  uint32_t mark;
};

// Of one end of a link.
struct Greeting {
  Identity identity;
  uint32_t zone;
  uint32_t link;
  BellAddress inbound;
  BellAddress outbound;
  uint32_t shares_receives;
  in_addr host;
};

struct Message {
  enum class Type : uint16_t {
    connection_request = 1,  // With the adapter's segment and the connection's.
    accept,                  // With the adapter's segment.
    reject,
    ready,
    other_version,  // Every version keeps this value, and the three fields before the greeting.
    doorbell,
    map_query,   // For the block that holds `key`.
    map_reply,   // With the block's file, unless it has been freed.
    ring_offer,  // With a wide ring's file. `key` numbers the offer, and the answer repeats it.
    ring_accepted,
    ring_declined,
    ring_withdrawn,
  };
  static constexpr uint32_t dapple = 0x4C504144;

  uint32_t magic = dapple;
  uint16_t version = protocol_version;
  Type type{};
  Greeting greeting{};
  uint64_t allocation = 0;
  uint64_t allocation_size = 0;
  uint32_t key = 0;
  uint32_t data_size = 0;
  std::array<std::byte, most_private_data> data{};

  void set_data(PrivateData given) noexcept;
  [[nodiscard]] PrivateData private_data() const noexcept { return {data.data(), data_size}; }
};

enum class Reading { message, nothing_yet, ended, other_version, malformed };

// Checks every field that is used as an index or a size.
Reading parse_message(std::span<const std::byte> bytes, Message& message) noexcept;

// For a message of another version, or a malformed one.
Cause objection(const char* step, Reading reading, const Message& message) noexcept;

struct Received {
  Message message;
  std::array<Fd, 2> files;
};

// These never block, raise no signal and are not cancellation points. Sending returns an errno.
Reading receive_message(const Fd& socket, Received& received) noexcept;
int send_message(const Fd& socket, const Message& message, std::initializer_list<int> files = {}) noexcept;

// Listeners have abstract names, made from the user and the qualifier. Both calls return an errno.
Fd create_socket();
int bind_socket(const Fd& socket, DAT_CONN_QUAL qualifier) noexcept;
int connect_socket(const Fd& socket, DAT_CONN_QUAL qualifier) noexcept;

// The process at the other end, if it is this user's. It is zero in another PID namespace.
std::optional<pid_t> trusted_process(const Fd& socket) noexcept;

}  // namespace dapple::shm
