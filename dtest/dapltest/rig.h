#pragma once

#include <string>

#include "dtest/common/dat.h"

namespace dapple::tool::dapltest {

inline constexpr size_t page = 4096;

// An adapter with the dispatchers that endpoints and service points need, for the tests without a peer.
struct Rig {
  explicit Rig(const std::string& name) : adapter{name} {}

  [[nodiscard]] Ep create_ep() const {
    return adapter.create_ep(transfers.get(), transfers.get(), connections.get());
  }

  // Fails if anything else that was made from the adapter is left.
  void close() {
    for (Evd* evd : {&transfers, &connections, &requests}) evd->reset();
    adapter.close();
  }

  Adapter adapter;
  Evd transfers = adapter.create_evd(1024, DAT_EVD_DTO_FLAG);
  Evd connections = adapter.create_evd(8, DAT_EVD_CONNECTION_FLAG);
  Evd requests = adapter.create_evd(8, DAT_EVD_CR_FLAG);
};

// Calls `create` with the qualifiers from `next` on, until one is not in use. Returns that one.
template <class Create>
DAT_CONN_QUAL on_free_qualifier(DAT_CONN_QUAL& next, const char* call, const Create& create) {
  constexpr int attempts = 1000;
  DAT_RETURN code = DAT_CONN_QUAL_IN_USE;
  for (int i = 0; i < attempts && is(code, DAT_CONN_QUAL_IN_USE); ++i) code = create(next++);
  check(code, call);
  return next - 1;
}

// Past the ports that a server on this host may hand out.
inline DAT_CONN_QUAL first_spare_qualifier(uint32_t server_port) { return server_port + DAT_CONN_QUAL{1001}; }

}  // namespace dapple::tool::dapltest
