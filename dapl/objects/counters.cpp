#include "dapl/objects/counters.h"

#include <algorithm>
#include <optional>

namespace dapple {
namespace {

std::optional<DAT_IA_COUNTER_TYPE> group_of(size_t counter) {
  if (counter >= DCNT_IA_DIAG_ERR_RQ_RAE) return DCNT_IA_DIAG;
  if (counter >= DCNT_IA_LNK_ERR_RCV) return DCNT_IA_LNK;
  if (counter >= DCNT_IA_CM_LISTEN) return DCNT_IA_CM;
  return std::nullopt;
}

struct Lifetime {
  DAT_HANDLE_TYPE type;
  DAT_IA_COUNTERS created;
  DAT_IA_COUNTERS freed;
};
constexpr std::array<Lifetime, 8> lifetimes{{
    {DAT_HANDLE_TYPE_PZ, DCNT_IA_PZ_CREATE, DCNT_IA_PZ_FREE},
    {DAT_HANDLE_TYPE_LMR, DCNT_IA_LMR_CREATE, DCNT_IA_LMR_FREE},
    {DAT_HANDLE_TYPE_RMR, DCNT_IA_RMR_CREATE, DCNT_IA_RMR_FREE},
    {DAT_HANDLE_TYPE_PSP, DCNT_IA_PSP_CREATE, DCNT_IA_PSP_FREE},
    {DAT_HANDLE_TYPE_RSP, DCNT_IA_RSP_CREATE, DCNT_IA_RSP_FREE},
    {DAT_HANDLE_TYPE_EVD, DCNT_IA_EVD_CREATE, DCNT_IA_EVD_FREE},
    {DAT_HANDLE_TYPE_EP, DCNT_IA_EP_CREATE, DCNT_IA_EP_FREE},
    {DAT_HANDLE_TYPE_SRQ, DCNT_IA_SRQ_CREATE, DCNT_IA_SRQ_FREE},
}};

}  // namespace

void AdapterCounters::count(DAT_IA_COUNTERS counter) noexcept {
  const auto group = group_of(counter);
  if (!group || !stopped_[*group]) ++values[counter];
}

void AdapterCounters::count_creation(DAT_HANDLE_TYPE type) noexcept {
  const auto* found = std::ranges::find(lifetimes, type, &Lifetime::type);
  if (found != lifetimes.end()) count(found->created);
}

void AdapterCounters::count_destruction(DAT_HANDLE_TYPE type) noexcept {
  const auto* found = std::ranges::find(lifetimes, type, &Lifetime::type);
  if (found != lifetimes.end()) count(found->freed);
}

void AdapterCounters::set_running(DAT_IA_COUNTER_TYPE group, bool running) noexcept {
  stopped_[group] = !running;
  for (size_t counter = 0; running && counter < values.size(); ++counter) {
    if (group_of(counter) == group) values[counter] = 0;
  }
}

}  // namespace dapple
