// libfabric itself: loading it, and owning its objects.
#pragma once

#include <netinet/in.h>
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#include <memory>
#include <string>
#include <string_view>

#include "providers/fabric/wire.h"

namespace dapple::fabric {

struct Closer {
  void operator()(fi_info* info) const noexcept;
  template <class Object>
  void operator()(Object* object) const noexcept {
    fi_close(&object->fid);
  }
};

template <class Object>
using Owned = std::unique_ptr<Object, Closer>;

// Throws a Failure if `result`, from libfabric's `call`, is an error.
void check(long result, std::string_view call);
const char* error_text(int error) noexcept;

// libfabric's TCP provider on one address. The first one loads the library.
class Provider {
 public:
  explicit Provider(in_addr address);

  [[nodiscard]] in_addr address() const noexcept { return address_; }
  [[nodiscard]] fi_info* info() const noexcept { return info_.get(); }
  [[nodiscard]] Owned<fi_info> info_for_port(uint16_t port) const;
  [[nodiscard]] Owned<fi_info> info_without_address() const;
  [[nodiscard]] Owned<fid_fabric> open_fabric() const;

  // Such as "libfabric 1.17 net".
  [[nodiscard]] std::string description() const;
  // In 1.17, fi_trywait does nothing, so that a queue's descriptor stays readable after its first entry.
  [[nodiscard]] static bool rearms_descriptors() noexcept;

 private:
  in_addr address_;
  Owned<fi_info> info_;
};

class EventQueue {
 public:
  struct Event {
    uint32_t kind = 0;  // FI_CONNREQ, FI_CONNECTED or FI_SHUTDOWN.
    int error = 0;      // If not zero, a connection attempt has failed.
    void* context = nullptr;
    Owned<fi_info> request;
    Bytes data;  // Until the next event is read.
  };

  // Unless it is `waitable`, it may have no descriptor.
  EventQueue(fid_fabric& fabric, bool waitable);

  // Makes progress on everything in the fabric.
  [[nodiscard]] bool read(Event& event) noexcept;

  [[nodiscard]] fid* get() const noexcept { return &queue_->fid; }
  [[nodiscard]] int descriptor() const noexcept { return descriptor_; }

 private:
  Owned<fid_eq> queue_;
  int descriptor_ = -1;
  alignas(fi_eq_cm_entry) std::byte entry_[sizeof(fi_eq_cm_entry) + most_connection_data];
};

// For both directions. Returns libfabric's result.
[[nodiscard]] int bind_completions(fid_ep& endpoint, fid_cq& queue) noexcept;

// The epoll descriptor of a queue. It and all that libfabric has put into it become close-on-exec.
int wait_descriptor(fid& queue);

}  // namespace dapple::fabric
