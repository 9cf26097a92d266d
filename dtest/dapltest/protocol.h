// The control conversation: version 6 of the original dapltest protocol, as little-endian hosts speak it.
//
// The client connects to the server's port and sends a hello and a request. The server starts listening for
// the test's own connections on consecutive ports, replies with the first of them and disconnects.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "dtest/dapltest/command.h"

namespace dapple::tool::dapltest {

// Every control message has this size, and is zero after its fields.
inline constexpr size_t message_size = 8192;
using Message = std::span<std::byte>;

// Stock ignores the rest of a hello or reply. Ours sign it there, and then use better test data.
struct Reply {
  uint32_t first_port = 0;  // 0 with a refusal.
  std::string refusal;
  bool from_stock = false;
};

struct Asked {
  Request request;
  bool from_stock = false;
};

// Where the peer may read or write, as the tests exchange it.
struct [[gnu::packed]] RemoteMemory {
  uint32_t context;
  uint64_t address;
};
static_assert(sizeof(RemoteMemory) == 12);

// Why no server can run the request, or nullptr.
const char* fault_in(const Request& request);

// How many ports, and connections, the request takes.
uint32_t connections_of(const Request& request);

// The writers take zeroed messages. The readers throw if theirs make no sense.
void write_request(Message hello, Message body, const Request& request, const Settings& settings);
Asked read_request(Message hello, Message body);
void write_reply(Message message, const Reply& reply);
Reply read_reply(Message message);

}  // namespace dapple::tool::dapltest
