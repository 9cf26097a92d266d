// The UD extension. Connecting and accepting only resolve an address, and one endpoint may do either any
// number of times. Calls are under the adapter's mutex unless they say otherwise.
#pragma once

#include <dat2/dat_ib_extensions.h>

#include <list>
#include <unordered_map>

#include "dapl/transport/transport.h"

namespace dapple {

class Ep;

// The peers of one datagram endpoint.
class Datagrams {
 public:
  explicit Datagrams(Ep& ep) : ep_{ep} {}

  void resolve(Link& link, const Remote& remote, DAT_TIMEOUT timeout, PrivateData data);
  void answer(Link& link, ConnectionRequest& connection_request, const Remote& remote, PrivateData reply);
  // The link is about to go. Each unfinished exchange fails, with an event if `report`.
  // The caller holds the EVDs' locks.
  void abandon_exchanges(bool report) noexcept;

  DAT_RETURN free_destination(void* address_handle) noexcept;
  DAT_RETURN free_record(uint64_t id) noexcept;

  // Under the request queue's lock.
  [[nodiscard]] bool knows(void* address_handle) const noexcept {
    return destinations_.contains(address_handle);
  }

 private:
  // One exchange, and afterwards the private data that its event points at.
  class Record final : public ExchangeOwner {
   public:
    Record(Datagrams& all, uint32_t id, const Remote& remote, bool active);

    void resolved(std::unique_ptr<Destination> destination, PrivateData data) noexcept override;
    void failed(Ending ending, PrivateData reason) noexcept override;
    // Under the connection EVD's lock.
    void report(uint32_t number, DAT_IB_EXT_TYPE type, const Destination* destination) noexcept;

    std::unique_ptr<Exchange> exchange;
    Timer timeout;

   private:
    Datagrams& all_;
    uint32_t id_;
    Remote remote_;
    bool active_;
    PrivateBuffer data_;
  };

  // Freed by the client, but still named by requests before `last_use`.
  struct Retired {
    std::unique_ptr<Destination> destination;
    Sequence last_use;
  };

  template <class Start>
  Record& start(const Remote& remote, bool active, Start start_exchange);

  Ep& ep_;
  uint32_t next_id_ = 1;
  std::unordered_map<uint64_t, Record> records_;
  std::unordered_map<void*, std::unique_ptr<Destination>> destinations_;
  std::list<Retired> retired_;
};

// DAT_IB_UD_AH_FREE_OP and DAT_IB_UD_CM_FREE_OP.
DAT_RETURN free_address_handle(DAT_EP_HANDLE handle, const DAT_IB_ADDR_HANDLE* address);
DAT_RETURN free_connection_record(DAT_EP_HANDLE handle, DAT_CONTEXT context);

}  // namespace dapple
