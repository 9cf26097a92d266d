#include "test/dat12/newer_side.h"

#include <dat2/dat_ib_extensions.h>

#include <array>
#include <cstdio>

namespace dapple::test12 {
namespace {

bool passed(DAT_RETURN code, int line = __builtin_LINE()) {
  if (code != DAT_SUCCESS) std::fprintf(stderr, "%s:%d: code %#x\n", __FILE__, line, code);
  return code == DAT_SUCCESS;
}

bool next_is(DAT_EVD_HANDLE evd, unsigned number) {
  DAT_EVENT event{};
  DAT_COUNT remaining = 0;
  if (!passed(dat_evd_wait(evd, 30'000'000, 1, &event, &remaining)) || event.event_number != number)
    return false;
  return number == DAT_CONNECTION_EVENT_ESTABLISHED ||
         event.event_data.dto_completion_event_data.status == DAT_DTO_SUCCESS;
}

bool converse(DAT_IA_HANDLE ia, std::string& memory, Invitation& invitation) {
  DAT_PZ_HANDLE pz = DAT_HANDLE_NULL;
  DAT_LMR_HANDLE lmr = DAT_HANDLE_NULL;
  DAT_LMR_CONTEXT key = 0;
  DAT_EP_HANDLE ep = DAT_HANDLE_NULL;
  std::array<DAT_EVD_HANDLE, 3> evds{};
  auto& [receives, requests, connection] = evds;
  if (!passed(dat_pz_create(ia, &pz)) ||
      !passed(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, {.for_va = memory.data()}, memory.size(), pz,
                             DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr, &key, nullptr, nullptr, nullptr)) ||
      !passed(dat_evd_create(ia, 8, DAT_HANDLE_NULL, DAT_EVD_DTO_FLAG, &receives)) ||
      !passed(dat_evd_create(ia, 8, DAT_HANDLE_NULL, DAT_EVD_DTO_FLAG, &requests)) ||
      !passed(dat_evd_create(ia, 8, DAT_HANDLE_NULL, DAT_EVD_CONNECTION_FLAG, &connection)) ||
      !passed(dat_ep_create(ia, pz, receives, requests, connection, nullptr, &ep))) {
    return false;
  }
  const auto start = reinterpret_cast<DAT_VADDR>(memory.data());
  DAT_LMR_TRIPLET greeting{start, 8, key};
  DAT_LMR_TRIPLET written{start + 8, 7, key};
  DAT_LMR_TRIPLET reply{start + 15, 8, key};
  DAT_RMR_TRIPLET target{invitation.address, 7, invitation.rmr_context};
  const DAT_DTO_COOKIE cookie{};
  return passed(dat_ep_post_recv(ep, 1, &reply, cookie, DAT_COMPLETION_DEFAULT_FLAG)) &&
         passed(dat_ep_connect(ep, reinterpret_cast<DAT_IA_ADDRESS_PTR>(&invitation.host),
                               invitation.qualifier, 30'000'000, 0, nullptr, DAT_QOS_BEST_EFFORT,
                               DAT_CONNECT_DEFAULT_FLAG)) &&
         next_is(connection, DAT_CONNECTION_EVENT_ESTABLISHED) &&
         passed(dat_ep_post_send(ep, 1, &greeting, cookie, DAT_COMPLETION_DEFAULT_FLAG)) &&
         passed(dat_ib_post_rdma_write_immed(ep, 1, &written, cookie, &target, 77,
                                             DAT_COMPLETION_DEFAULT_FLAG)) &&
         next_is(requests, DAT_DTO_COMPLETION_EVENT) && next_is(requests, DAT_IB_DTO_EVENT) &&
         next_is(receives, DAT_DTO_COMPLETION_EVENT) && memory.ends_with("from 1.2") &&
         passed(dat_ep_disconnect(ep, DAT_CLOSE_GRACEFUL_FLAG));
}

}  // namespace

Members newer_adapter_members(void* ia) {
  DAT_IA_ATTR attributes{};
  if (!passed(dat_ia_query(ia, nullptr, DAT_IA_FIELD_ALL, &attributes, 0, nullptr))) return {};
  return adapter_members(attributes);
}

Members newer_provider_members(void* ia) {
  DAT_PROVIDER_ATTR attributes{};
  if (!passed(dat_ia_query(ia, nullptr, 0, nullptr, DAT_PROVIDER_FIELD_ALL, &attributes))) return {};
  return provider_members(attributes);
}

Members newer_endpoint_members(void* ep) {
  DAT_EP_PARAM param{};
  if (!passed(dat_ep_query(ep, DAT_EP_FIELD_ALL, &param))) return {};
  return endpoint_members(param.ep_attr);
}

bool visit_as_newer(char* adapter, Invitation invitation) {
  std::string memory = "from 2.0written........";
  DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  if (!passed(dat_ia_open(adapter, 8, &async, &ia))) return false;
  const bool worked = converse(ia, memory, invitation);
  return passed(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG)) && worked;
}

}  // namespace dapple::test12
