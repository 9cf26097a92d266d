#include "providers/verbs/tuning.h"

#include <cinttypes>
#include <climits>
#include <limits>
#include <vector>

#include "base/log.h"
#include "base/settings.h"

namespace dapple::verbs {
namespace {

template <class Number>
Number number(const char* variable, Number usual, uint64_t lowest = 0,
              uint64_t highest = std::numeric_limits<Number>::max()) {
  return static_cast<Number>(number_setting(variable, lowest, highest).value_or(usual));
}

const Hca* hca_setting() {
  std::vector<std::string_view> names;
  for (const Family& family : families()) names.push_back(family.hca.name);
  const std::optional<size_t> chosen = choice_setting("DAPPLE_HCA", names);
  return chosen ? &families()[*chosen].hca : nullptr;
}

template <class Number>
Number exact_number(const char* variable, uint64_t highest = std::numeric_limits<Number>::max()) {
  return static_cast<Number>(exact_number_setting(variable, 0, highest).value_or(0));
}

// As in stock, 0 means no cap.
std::optional<ibv_mtu> mtu_setting() {
  const uint64_t bytes = number_setting("DAPL_IB_MTU", 0, INT_MAX).value_or(0);
  if (bytes == 0) return std::nullopt;
  ibv_mtu chosen = IBV_MTU_256;
  for (const ibv_mtu mtu : {IBV_MTU_512, IBV_MTU_1024, IBV_MTU_2048, IBV_MTU_4096}) {
    if (bytes_of(mtu) <= bytes) chosen = mtu;
  }
  if (bytes_of(chosen) != bytes)
    log(Level::warning, "DAPL_IB_MTU=%" PRIu64 " is taken as %u", bytes, bytes_of(chosen));
  return chosen;
}

}  // namespace

Tuning::Tuning()
    : forced_hca{hca_setting()},
      gid_index{number_setting("DAPPLE_GID_INDEX", 0, UINT8_MAX)},
      moderation_count{number<uint16_t>("DAPPLE_CQ_MODERATION_COUNT", 0)},
      moderation_period{number<uint16_t>("DAPPLE_CQ_MODERATION_USEC", 0)},
      max_inline{number<uint32_t>("DAPL_MAX_INLINE", 64, 0, 4096)},
      max_depth{number<uint32_t>("DAPL_WR_MAX", 65536, 1, INT_MAX)},
      mtu{mtu_setting()},
      partition_key{exact_number<uint16_t>("DAPL_IB_PKEY")},
      service_level{exact_number<uint8_t>("DAPL_IB_SL", 15)},
      ack_timer{number<uint8_t>("DAPL_ACK_TIMER", 20, 0, 31)},
      ack_retries{number<uint8_t>("DAPL_ACK_RETRY", 7, 0, 7)},
      rnr_timer{number<uint8_t>("DAPL_RNR_TIMER", 12, 0, 31)},
      rnr_retries{number<uint8_t>("DAPL_RNR_RETRY", 7, 0, 7)},
      global_routing{number<uint8_t>("DAPL_GLOBAL_ROUTING", 0) != 0},
      hop_limit{number<uint8_t>("DAPL_HOP_LIMIT", 255)},
      traffic_class{number<uint8_t>("DAPL_TCLASS", 0)},
      address_resolution{number<int>("DAPL_CM_ARP_TIMEOUT_MS", 4000, 1),
                         number<unsigned>("DAPL_CM_ARP_RETRY_COUNT", 15)},
      route_resolution{number<int>("DAPL_CM_ROUTE_TIMEOUT_MS", 4000, 1),
                       number<unsigned>("DAPL_CM_ROUTE_RETRY_COUNT", 15)},
      type_of_service{number<uint8_t>("DAPL_CM_TOS", 0)} {}

}  // namespace dapple::verbs
