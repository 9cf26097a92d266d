// An open adapter and the objects that tests make on it.
#pragma once

#include <netinet/in.h>

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "test/support/buffer.h"
#include "test/support/checks.h"
#include "test/support/settings.h"

namespace dapple::test {

inline constexpr unsigned all_rights =
    unsigned{DAT_MEM_PRIV_ALL_FLAG} | unsigned{DAT_IB_MEM_PRIV_REMOTE_ATOMIC};
inline constexpr unsigned local_rights = DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG;
inline constexpr unsigned remote_rights = DAT_MEM_PRIV_REMOTE_READ_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG;
inline constexpr unsigned transfer_streams = DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG;

// Where a service point listens. It may be sent to another process.
struct Address {
  sockaddr_in host{};
  DAT_CONN_QUAL qualifier = 0;

  [[nodiscard]] DAT_IA_ADDRESS_PTR pointer() const;
};

// An endpoint and its EVDs. It owns nothing. The posts take at most one segment: none for Buffer{}.
struct Endpoint {
  DAT_EP_HANDLE handle = DAT_HANDLE_NULL;
  DAT_EVD_HANDLE receives = DAT_HANDLE_NULL;
  DAT_EVD_HANDLE requests = DAT_HANDLE_NULL;
  DAT_EVD_HANDLE connection = DAT_HANDLE_NULL;

  [[nodiscard]] DAT_RETURN connect(const Address& to, const std::string& data = {},
                                   DAT_TIMEOUT timeout = DAT_TIMEOUT_INFINITE) const;
  [[nodiscard]] DAT_RETURN accept(DAT_CR_HANDLE request, const std::string& data = {}) const;
  [[nodiscard]] DAT_RETURN disconnect(DAT_CLOSE_FLAGS how = DAT_CLOSE_ABRUPT_FLAG) const;

  [[nodiscard]] DAT_RETURN receive(const Buffer& into, uint64_t id, unsigned flags = 0) const;
  [[nodiscard]] DAT_RETURN send(const Buffer& from, uint64_t id, unsigned flags = 0) const;
  [[nodiscard]] DAT_RETURN write(const Buffer& from, DAT_RMR_TRIPLET to, uint64_t id,
                                 unsigned flags = 0) const;
  [[nodiscard]] DAT_RETURN read(const Buffer& into, DAT_RMR_TRIPLET from, uint64_t id,
                                unsigned flags = 0) const;
  [[nodiscard]] DAT_RETURN write_immediate(const Buffer& from, DAT_RMR_TRIPLET to, uint32_t value,
                                           uint64_t id, unsigned flags = 0) const;
  [[nodiscard]] DAT_RETURN fetch_add(const Buffer& old, DAT_RMR_TRIPLET target, uint64_t addend,
                                     uint64_t id) const;
  [[nodiscard]] DAT_RETURN compare_swap(const Buffer& old, DAT_RMR_TRIPLET target, uint64_t compare,
                                        uint64_t swap, uint64_t id) const;
  // Posts a bind and returns what the peer needs to use the window.
  DAT_RMR_TRIPLET bind(DAT_RMR_HANDLE rmr, const Buffer& window, unsigned rights, uint64_t id,
                       unsigned flags = 0, Where where = {}) const;

  [[nodiscard]] DAT_EP_STATE state(Where where = {}) const;
  [[nodiscard]] DAT_EP_PARAM query(Where where = {}) const;

  // Each takes the next event of its EVD and checks it.
  DAT_CONNECTION_EVENT_DATA expect(DAT_EVENT_NUMBER number, Where where = {}) const;
  void expect_end(Where where = {}) const;  // DISCONNECTED or BROKEN.
  DAT_EVENT expect_request(uint64_t id, DAT_DTO_COMPLETION_STATUS status = DAT_DTO_SUCCESS,
                           Where where = {}) const;
  DAT_EVENT expect_receive(uint64_t id, size_t length, Where where = {}) const;
  void expect_failed_receive(uint64_t id, DAT_DTO_COMPLETION_STATUS status = DAT_DTO_ERR_FLUSHED,
                             Where where = {}) const;
};

struct Listener {
  DAT_HANDLE handle = DAT_HANDLE_NULL;
  DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
  Address address;

  [[nodiscard]] DAT_CR_HANDLE next_request(Where where = {}) const;
};

// 64 entries and 4 segments on each queue, and 4 reads each way.
DAT_EP_ATTR usual_attributes();

// What is left out is made afresh, or is the side's own zone. DAT_HANDLE_NULL means none.
struct EndpointOptions {
  DAT_EP_ATTR attributes = usual_attributes();
  std::optional<DAT_PZ_HANDLE> pz{};
  std::optional<DAT_EVD_HANDLE> receives{};
  std::optional<DAT_EVD_HANDLE> requests{};
  std::optional<DAT_EVD_HANDLE> connection{};
  DAT_SRQ_HANDLE srq = DAT_HANDLE_NULL;
};

// An open adapter with one zone. Destruction closes it abruptly, which frees all that was made on it, and
// then unmaps its buffers.
class Side {
 public:
  explicit Side(const char* name = adapter_name(), Where where = {});
  ~Side();
  Side(const Side&) = delete;
  Side& operator=(const Side&) = delete;

  // Buffers stay mapped until destruction.
  DAT_RETURN close(DAT_CLOSE_FLAGS how = DAT_CLOSE_ABRUPT_FLAG);

  DAT_EVD_HANDLE evd(unsigned streams, DAT_COUNT length = 256, DAT_CNO_HANDLE cno = DAT_HANDLE_NULL,
                     Where where = {}) const;
  DAT_PZ_HANDLE zone(Where where = {}) const;
  DAT_CNO_HANDLE cno(Where where = {}) const;
  DAT_RMR_HANDLE rmr(Where where = {}) const;
  DAT_SRQ_HANDLE srq(DAT_COUNT depth, Where where = {}) const;
  Endpoint endpoint(const EndpointOptions& options = {}, Where where = {}) const;
  Listener listen(DAT_PSP_FLAGS flags = DAT_PSP_CONSUMER_FLAG, DAT_EVD_HANDLE given = DAT_HANDLE_NULL,
                  Where where = {}) const;
  // A reserved service point, for `endpoint` alone.
  Listener reserve(DAT_EP_HANDLE endpoint, Where where = {}) const;

  // Zeroed, page-aligned memory, unregistered or registered. A null zone means the side's own.
  uint8_t* memory(size_t size);
  Buffer buffer(size_t size, unsigned rights = all_rights, DAT_PZ_HANDLE in_zone = DAT_HANDLE_NULL,
                Where where = {});
  Buffer filled(size_t size, uint64_t seed, Where where = {});
  Buffer enroll(void* data, size_t size, unsigned rights = all_rights,
                DAT_PZ_HANDLE in_zone = DAT_HANDLE_NULL, Where where = {}) const;

  [[nodiscard]] Address address(DAT_CONN_QUAL qualifier) const;
  // An address at which nobody listens, with a qualifier that is also a valid port number.
  [[nodiscard]] Address unused_address(Where where = {}) const;
  // The value of a named provider attribute, or nothing.
  [[nodiscard]] std::optional<std::string> named_attribute(const std::string& name) const;

  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
  DAT_PZ_HANDLE pz = DAT_HANDLE_NULL;
  DAT_IA_ATTR limits{};
  DAT_PROVIDER_ATTR provider{};

 private:
  std::mutex mutex_;  // Guards mappings_.
  std::vector<std::pair<void*, size_t>> mappings_;
};

// Connects the endpoints and takes both ESTABLISHED events. The first form listens only meanwhile.
void connect(const Endpoint& active, const Side& passive_side, const Endpoint& passive, Where where = {});
void connect(const Endpoint& active, const Listener& listener, const Endpoint& passive, Where where = {});

// Moves a checked message from one endpoint to the other, whose queues must be idle.
void expect_delivery(Side& from_side, const Endpoint& from, Side& to_side, const Endpoint& to,
                     Where where = {});

// Two adapters in this process.
struct TwoSides {
  Side client_side;
  Side server_side;
};

// Two adapters in this process with a connection between them.
struct Pair : TwoSides {
  explicit Pair(Where where = {});

  // Replaces the endpoints with a newly connected pair. The old ones are left as they are.
  void reconnect(const EndpointOptions& for_client = {}, const EndpointOptions& for_server = {},
                 Where where = {});
  // The connection works in both directions.
  void expect_healthy(Where where = {});

  Endpoint client;
  Endpoint server;
};

}  // namespace dapple::test
