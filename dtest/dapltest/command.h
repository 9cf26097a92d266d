// What a dapltest command line asks for.
#pragma once

#include <dat2/udat.h>

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "dtest/common/dat.h"

namespace dapple::tool::dapltest {

// The values are those on the wire.
enum class Transfer : uint32_t { read, write, send };

inline const char* name_of(Transfer transfer) {
  return transfer == Transfer::read ? "RR" : transfer == Transfer::write ? "RW" : "SR";
}

struct Operation {
  [[nodiscard]] uint64_t bytes() const { return uint64_t{segment_size} * segments; }

  bool by_server = false;
  Transfer transfer = Transfer::send;
  uint32_t segment_size = 4096;
  uint32_t segments = 1;
  // On a client's send: its completion is collected only after the server's next send that has this too.
  bool reap_late = false;
};

struct Transaction {
  static constexpr size_t most_operations = 100;
  // With `validate`, the list ends with a send each by server, client and server. While they pass, first the
  // client and then the server has its buffers to itself.
  static constexpr size_t pause_operations = 3;

  uint32_t iterations = 1000;
  uint32_t threads = 1;
  uint32_t endpoints_per_thread = 1;
  bool reserved_points = false;
  bool validate = false;
  bool poll = false;
  std::vector<Operation> operations;
};

struct Performance {
  uint32_t iterations = 1000;
  uint32_t pipeline = UINT32_MAX;  // The adapter's limits shorten it.
  bool poll = false;
  Operation operation{.transfer = Transfer::write};
};

struct Quit {};

// What a client can ask of a server.
using Request = std::variant<Transaction, Performance, Quit>;

struct Serve {};

struct Limits {
  uint32_t width = 1;
  uint32_t maximum = 1000;
  std::vector<std::string> names;  // Empty for all.
};

struct Features {
  std::string group;
  std::vector<std::string> cases;  // Empty for all.
};

struct Settings {
  std::string adapter = default_adapter;
  std::string server;
  uint32_t port = 62000;
  DAT_QOS qos = DAT_QOS_BEST_EFFORT;
  bool debug = false;
};

struct Command {
  Settings settings;
  std::variant<Serve, Request, Limits, Features> test;
};

}  // namespace dapple::tool::dapltest
