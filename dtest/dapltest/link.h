// What the transaction and performance tests share: how a connection is made, and an operation's memory.
#pragma once

#include <netinet/in.h>

#include <vector>

#include "dtest/common/buffer.h"
#include "dtest/common/endpoint.h"
#include "dtest/dapltest/protocol.h"

namespace dapple::tool::dapltest {

// Where the client finds the server.
struct Server {
  sockaddr_in address;
  DAT_QOS qos;

  void connect(Endpoint& endpoint, DAT_CONN_QUAL port, std::span<const std::byte> private_data = {}) const;
};

// Listens for one connection, from its construction on.
class Doorway {
 public:
  // With `reserved`, through a service point that is tied to the endpoint.
  Doorway(const Adapter& adapter, DAT_CONN_QUAL port, const Endpoint& endpoint, bool reserved = false);

  // Throws unless the request's private data begins with `private_data`.
  void admit(Endpoint& endpoint, std::span<const std::byte> private_data = {});

 private:
  Evd requests_;
  Psp public_point_;
  Rsp reserved_point_;
};

// Attributes for an endpoint that carries these operations. Throws if the adapter cannot.
DAT_EP_ATTR attributes_for(const Adapter& adapter, std::span<const Operation> operations, int receives,
                           int requests);

// One side's memory for one operation.
class Payload {
 public:
  // The target of an RDMA operation is one piece. Other segments lie apart.
  Payload(const Adapter& adapter, const Operation& operation, bool rdma_target);

  [[nodiscard]] Endpoint::Segments segments() const { return segments_; }
  [[nodiscard]] RemoteMemory remote() const;

  // `bytes` is the data as it travels, with no gaps.
  void store(std::span<const std::byte> bytes) const;
  void compare_with(const std::string& what, std::span<const std::byte> bytes) const;

 private:
  size_t size_;
  size_t stride_;
  Buffer buffer_;
  std::vector<DAT_LMR_TRIPLET> segments_;
};

// The endpoint supplies the length.
inline DAT_RMR_TRIPLET triplet_of(RemoteMemory memory) { return {memory.address, 0, memory.context}; }

}  // namespace dapple::tool::dapltest
