#pragma once

#include <optional>
#include <string>

#include "dtest/common/buffer.h"
#include "dtest/common/endpoint.h"
#include "dtest/dtest/settings.h"

namespace dapple::tool::dtest {

enum class Role : uint8_t { server, client };

// Prints a line, or several, after this process's id.
void say(const std::string& text);

// One side's connection. Apart from the test data it carries three announcements each way, which name a
// buffer and mark the start of the test, the end of the writes and the end of the reads.
class Session {
 public:
  Session(const Settings& wanted, const Adapter& opened, Role side);

  void accept(DAT_EVD_HANDLE requests);
  void connect(const sockaddr_in6& address, DAT_CONN_QUAL qualifier);
  // The client disconnects, and the server waits for that.
  void finish();

  void announce(const Buffer& buffer);
  DAT_RMR_TRIPLET await_announcement();
  // A write with immediate data takes the place of an announcement.
  uint32_t await_immediate();

  [[nodiscard]] Endpoint& endpoint() { return *endpoint_; }
  [[nodiscard]] bool is_server() const { return role == Role::server; }
  [[nodiscard]] Role peer() const { return is_server() ? Role::client : Role::server; }
  // The original tool's data is plainer than ours, and some of it is not defined.
  [[nodiscard]] bool peer_is_stock() const { return peer_is_stock_; }

  const Settings& settings;
  const Adapter& adapter;
  const Role role;

 private:
  void create_endpoint();
  void read_private_data(const void* data, DAT_COUNT size);

  Buffer announcements_;  // Those sent, then those received.
  size_t sent_ = 0;
  size_t received_ = 0;
  bool peer_is_stock_ = true;
  std::optional<Endpoint> endpoint_;
};

}  // namespace dapple::tool::dtest
