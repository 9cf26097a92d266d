#include "providers/verbs/cma_wire.h"

#include <algorithm>
#include <cerrno>

namespace dapple::verbs::cma {

uint16_t port_of(DAT_CONN_QUAL qualifier) noexcept {
  return static_cast<uint16_t>(qualifier != 0 && qualifier <= UINT16_MAX ? qualifier
                                                                         : qualifier % 32001 + 33534);
}

Rejection read_rejection(int status, PrivateData data) noexcept {
  // InfiniBand's reasons. On iWARP the status is an errno value, where siw_proc_mpareply differs from the
  // other drivers.
  constexpr int invalid_service = 8;
  constexpr int consumer_defined = 28;

  // The kernel too refuses as a consumer, when nobody answered, but with zeroes for data.
  const bool prefixed = data.size() >= reject_prefix.size() && data.front() != std::byte{0};
  if (prefixed && (status == consumer_defined || status == -ECONNREFUSED || status == -ECONNRESET)) {
    const PrivateData reason = data.subspan(reject_prefix.size());
    return {Ending::rejected, reason.first(std::min<size_t>(reason.size(), most_reject_data))};
  }
  return {status == invalid_service || status == -ECONNREFUSED ? Ending::no_listener : Ending::refused, {}};
}

}  // namespace dapple::verbs::cma
