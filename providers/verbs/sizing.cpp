#include "providers/verbs/sizing.h"

#include "dapl/transport/work.h"

namespace dapple::verbs {

uint32_t segment_limit(const ibv_device_attr& limits, const Quirks& quirks) noexcept {
  const int reported = limits.max_srq > 0 ? std::min(limits.max_sge, limits.max_srq_sge) : limits.max_sge;
  return std::min({static_cast<uint32_t>(std::max(reported, 0)), quirks.most_segments, most_segments});
}

uint32_t signal_interval(const Hca& hca, ibv_transport_type transport, ibv_qp_type type,
                         uint32_t depth) noexcept {
  // An iWARP queue pair fails by itself when the peer disconnects, and then takes no marker: see
  // c4iw_post_send in providers/cxgb4, and siw_post_send in sw/siw. There is no marker for datagrams.
  if (hca.signals_all || transport == IBV_TRANSPORT_IWARP || type != IBV_QPT_RC) return 1;
  return std::clamp(depth / 4, 1U, 32U);
}

}  // namespace dapple::verbs
