#include "dtest/dapltest/protocol.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

namespace dapple::tool::dapltest {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint32_t protocol_version = 6;
constexpr uint32_t most_connections = 16384;
constexpr uint64_t longest_transfer = INT32_MAX;

using Name = std::array<char, 256>;
// The digit is the version of what two Dapple tools add to the protocol.
using Signature = std::array<char, 8>;
constexpr Signature signature{"Dapple1"};

enum TestType : uint32_t { transaction_test = 1, performance_test = 2, quit_test = 4 };

#pragma pack(push, 2)
struct Prefix {
  uint32_t version = protocol_version;
  uint32_t little_endian = 1;
};

struct WireHello {
  Prefix prefix;
  uint32_t test_type;
  uint32_t connections;
  Signature signature;
};

struct WireReply {
  Prefix prefix;
  uint32_t first_port;
  uint32_t unused;
  Signature signature;
  Name refusal;
};

struct WireOperation {
  uint32_t by_server, transfer, segments, segment_size, reap_late;
};

struct WireTransaction {
  Prefix prefix;
  Name server;
  uint32_t iterations, threads, endpoints_per_thread, unused, reserved_points, debug, validate, poll;
  uint64_t port;
  Name adapter;
  uint32_t qos, operation_count;
  std::array<WireOperation, Transaction::most_operations> operations;
};

struct WirePerformance {
  Prefix prefix;
  Name server, adapter;
  uint32_t qos, debug, poll, iterations, pipeline, transfer, segment_size, segments, unused;
  uint64_t port;
};

struct WireQuit {
  Name server, adapter;
  uint32_t debug, qos;
  uint64_t port;
};
#pragma pack(pop)

static_assert(sizeof(WireTransaction) == 2568 && sizeof(WirePerformance) == 564 && sizeof(WireQuit) == 528);

template <class Wire>
void store(Message message, const Wire& wire) {
  std::memcpy(message.data(), &wire, sizeof wire);
}

template <class Wire>
Wire load(Message message) {
  Wire wire{};
  std::memcpy(static_cast<void*>(&wire), message.data(), sizeof wire);
  return wire;
}

Name name_field(const std::string& text) {
  Name name{};
  text.copy(name.data(), name.size() - 1);
  return name;
}

template <class Wire>
Wire wire_for(const Settings& settings) {
  Wire wire{};
  wire.server = name_field(settings.server);
  wire.adapter = name_field(settings.adapter);
  wire.qos = settings.qos;
  wire.debug = settings.debug;
  wire.port = settings.port;
  return wire;
}

// Returns whether the peer is stock's tool.
bool check_peer(Prefix prefix, Signature signed_as) {
  if (prefix.version != protocol_version) {
    throw Error{format("DAPLTEST VERSION MISMATCH: one side speaks version %u, the other %u",
                       protocol_version, prefix.version)};
  }
  if (prefix.little_endian == 0) throw Error{"big-endian peers are not supported"};
  if (signed_as == Signature{}) return true;
  if (signed_as != signature) throw Error{"the two sides are incompatible releases of Dapple's dapltest"};
  return false;
}

const char* fault_in(const Operation& operation) {
  if (operation.transfer > Transfer::send) return "an operation is of no known type";
  if (operation.segments == 0) return "an operation needs a segment";
  if (operation.bytes() > longest_transfer) return "an operation must move less than 2 GiB";
  if (operation.reap_late && operation.transfer != Transfer::send) return "-f goes only with SR";
  return nullptr;
}

bool is_send(const Operation& operation, bool by_server) {
  return operation.transfer == Transfer::send && operation.by_server == by_server;
}

const char* fault_in(const Transaction& test) {
  const std::vector<Operation>& list = test.operations;
  if (test.iterations == 0 || test.threads == 0 || test.endpoints_per_thread == 0) {
    return "a test needs an iteration, a thread and an endpoint";
  }
  if (uint64_t{test.threads} * test.endpoints_per_thread > most_connections) return "too many endpoints";
  if (list.size() > Transaction::most_operations) return "too many operations: 100 fit, or 97 with -V";
  int late_sends = 0;
  for (const Operation& operation : list) {
    if (const char* fault = fault_in(operation)) return fault;
    if (operation.reap_late) late_sends += operation.by_server ? -1 : 1;
    if (late_sends < 0) break;
  }
  if (late_sends != 0) return "-f goes in pairs: on a client's send, then on a server's";
  for (const bool by_server : {false, true}) {
    if (std::ranges::none_of(list,
                             [&](const Operation& operation) { return is_send(operation, by_server); })) {
      return "the operations must include a 'client SR' and a 'server SR'";
    }
  }
  const size_t size = list.size();
  if (test.validate && (size < Transaction::pause_operations || !is_send(list[size - 3], true) ||
                        !is_send(list[size - 2], false) || !is_send(list[size - 1], true))) {
    return "validation needs its three closing sends";
  }
  return nullptr;
}

const char* fault_in(const Performance& test) {
  if (test.iterations == 0 || test.pipeline == 0) return "a test needs an iteration and a pipeline";
  if (test.operation.transfer == Transfer::send) return "the performance test takes RW or RR";
  return fault_in(test.operation);
}

WireTransaction to_wire(const Transaction& test, const Settings& settings) {
  auto wire = wire_for<WireTransaction>(settings);
  wire.iterations = test.iterations;
  wire.threads = test.threads;
  wire.endpoints_per_thread = test.endpoints_per_thread;
  wire.reserved_points = test.reserved_points;
  wire.validate = test.validate;
  wire.poll = test.poll;
  for (const Operation& operation : test.operations) {
    wire.operations.at(wire.operation_count++) = {
        operation.by_server, static_cast<uint32_t>(operation.transfer), operation.segments,
        operation.segment_size, operation.reap_late};
  }
  return wire;
}

Transaction from_wire(const WireTransaction& wire) {
  if (wire.operation_count > wire.operations.size()) throw Error{"too many operations"};
  Transaction test{wire.iterations,
                   wire.threads,
                   wire.endpoints_per_thread,
                   wire.reserved_points != 0,
                   wire.validate != 0,
                   wire.poll != 0,
                   {}};
  for (const WireOperation& operation : std::span{wire.operations}.first(wire.operation_count)) {
    test.operations.push_back({operation.by_server != 0, Transfer{operation.transfer}, operation.segment_size,
                               operation.segments, operation.reap_late != 0});
  }
  return test;
}

WirePerformance to_wire(const Performance& test, const Settings& settings) {
  auto wire = wire_for<WirePerformance>(settings);
  wire.poll = test.poll;
  wire.iterations = test.iterations;
  wire.pipeline = test.pipeline;
  wire.transfer = static_cast<uint32_t>(test.operation.transfer);
  wire.segment_size = test.operation.segment_size;
  wire.segments = test.operation.segments;
  return wire;
}

Performance from_wire(const WirePerformance& wire) {
  return {wire.iterations,
          wire.pipeline,
          wire.poll != 0,
          {false, Transfer{wire.transfer}, wire.segment_size, wire.segments}};
}

}  // namespace

const char* fault_in(const Request& request) {
  if (const auto* test = std::get_if<Transaction>(&request)) return fault_in(*test);
  if (const auto* test = std::get_if<Performance>(&request)) return fault_in(*test);
  return nullptr;
}

uint32_t connections_of(const Request& request) {
  if (const auto* test = std::get_if<Transaction>(&request))
    return test->threads * test->endpoints_per_thread;
  return std::holds_alternative<Performance>(request) ? 1 : 0;
}

void write_request(Message hello, Message body, const Request& request, const Settings& settings) {
  TestType type = quit_test;
  if (const auto* transaction = std::get_if<Transaction>(&request)) {
    type = transaction_test;
    store(body, to_wire(*transaction, settings));
  } else if (const auto* performance = std::get_if<Performance>(&request)) {
    type = performance_test;
    store(body, to_wire(*performance, settings));
  } else {
    store(body, wire_for<WireQuit>(settings));
  }
  store(hello, WireHello{{}, type, connections_of(request), signature});
}

Asked read_request(Message hello, Message body) {
  const auto wire = load<WireHello>(hello);
  Asked asked{Quit{}, check_peer(wire.prefix, wire.signature)};
  switch (wire.test_type) {
    case transaction_test: asked.request = from_wire(load<WireTransaction>(body)); break;
    case performance_test: asked.request = from_wire(load<WirePerformance>(body)); break;
    case quit_test: break;
    default: throw Error{format("test type %u is unknown", wire.test_type)};
  }
  if (const char* fault = fault_in(asked.request)) throw Error{fault};
  return asked;
}

void write_reply(Message message, const Reply& reply) {
  store(message, WireReply{{}, reply.first_port, 0, signature, name_field(reply.refusal)});
}

Reply read_reply(Message message) {
  const auto wire = load<WireReply>(message);
  const bool from_stock = check_peer(wire.prefix, wire.signature);
  return {
      wire.first_port, {wire.refusal.data(), strnlen(wire.refusal.data(), wire.refusal.size())}, from_stock};
}

}  // namespace dapple::tool::dapltest
