// The environment's settings, read when an adapter is opened. Defaults are stock's.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <optional>

#include "providers/verbs/hca.h"

namespace dapple::verbs {

struct Resolution {
  int timeout_ms;
  unsigned retries;
};

struct Tuning {
  // Throws a Failure for a wrong partition key, service level or DAPPLE_* value.
  Tuning();

  const Hca* forced_hca = nullptr;
  std::optional<uint32_t> gid_index;
  uint16_t moderation_count;
  uint16_t moderation_period;

  uint32_t max_inline;
  uint32_t max_depth;
  std::optional<ibv_mtu> mtu;
  uint16_t partition_key;  // Zero means the port's first.
  uint8_t service_level;
  uint8_t ack_timer;
  uint8_t ack_retries;
  uint8_t rnr_timer;
  uint8_t rnr_retries;
  bool global_routing;
  uint8_t hop_limit;
  uint8_t traffic_class;

  Resolution address_resolution;
  Resolution route_resolution;
  uint8_t type_of_service;
};

constexpr uint32_t bytes_of(ibv_mtu mtu) { return 128U << mtu; }

}  // namespace dapple::verbs
