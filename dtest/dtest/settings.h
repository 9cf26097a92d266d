#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "dtest/common/endpoint.h"

namespace dapple::tool::dtest {

enum class Test : uint8_t {
  everything,  // writes, reads, then messages
  write_only,
  write_ping_pong,
};

struct Settings {
  std::string adapter;  // Empty if not given.
  std::string server;   // Empty on the server.
  bool loopback = false;
  bool verbose = false;
  bool times = false;
  Waiting waiting = Waiting::sleep;
  uint32_t accept_delay = 0;  // In seconds.
  uint32_t signal_interval = 10;

  // Both sides must agree on these.
  Test test = Test::everything;
  bool one_way = false;
  bool check_every_write = false;
  bool all_sizes = false;
  uint32_t size_step = 0;  // 0 doubles the size.
  uint32_t size = 0;
  uint32_t burst = 1000;

  // A digest of what both sides must agree on.
  [[nodiscard]] uint32_t fingerprint() const;
};

// Returns nothing after printing the help or the version.
std::optional<Settings> parse_settings(int argc, char** argv);

}  // namespace dapple::tool::dtest
