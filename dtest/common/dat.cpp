#include "dtest/common/dat.h"

#include <dapple/diagnostics.h>

#include <algorithm>
#include <cstring>

namespace dapple::tool {

std::string why_not_opened(DAT_RETURN code) {
  DAPPLE_FAILURE failure{};
  if (dapple_open_failure(&failure) != DAT_SUCCESS) return describe(code);
  return describe(code) + ": " + failure.reason + (*failure.remedy != '\0' ? "; " : "") + failure.remedy;
}

Adapter::Adapter(const std::string& name) {
  constexpr int async_events = 8;
  std::string writable = name;
  if (const DAT_RETURN code = dat_ia_open(writable.data(), async_events, &async_evd, ia.out());
      code != DAT_SUCCESS) {
    throw Error{"cannot open adapter '" + name + "': " + why_not_opened(code)};
  }
  check(dat_ia_query(ia.get(), nullptr, DAT_IA_FIELD_ALL, &attributes, DAT_PROVIDER_FIELD_ALL, &provider),
        "dat_ia_query");
  check(dat_pz_create(ia.get(), pz.out()), "dat_pz_create");
}

Evd Adapter::create_evd(int length, unsigned flags, DAT_CNO_HANDLE cno) const {
  Evd evd;
  check(dat_evd_create(ia.get(), length, cno, static_cast<DAT_EVD_FLAGS>(flags), evd.out()),
        "dat_evd_create");
  return evd;
}

Ep Adapter::create_ep(DAT_EVD_HANDLE receives, DAT_EVD_HANDLE requests, DAT_EVD_HANDLE connection,
                      const DAT_EP_ATTR* wanted) const {
  Ep ep;
  check(dat_ep_create(ia.get(), pz.get(), receives, requests, connection, const_cast<DAT_EP_ATTR*>(wanted),
                      ep.out()),
        "dat_ep_create");
  return ep;
}

Psp Adapter::listen(DAT_CONN_QUAL qualifier, DAT_EVD_HANDLE requests) const {
  Psp psp;
  check(dat_psp_create(ia.get(), qualifier, requests, DAT_PSP_CONSUMER_FLAG, psp.out()), "dat_psp_create");
  return psp;
}

Psp Adapter::listen_anywhere(DAT_CONN_QUAL& qualifier, DAT_EVD_HANDLE requests) const {
  Psp psp;
  check(dat_psp_create_any(ia.get(), &qualifier, requests, DAT_PSP_CONSUMER_FLAG, psp.out()),
        "dat_psp_create_any");
  return psp;
}

DAT_EP_ATTR Adapter::ep_attributes(int receives, int requests) const {
  constexpr DAT_COUNT reads = 16;
  DAT_EP_ATTR wanted{};
  wanted.service_type = DAT_SERVICE_TYPE_RC;
  wanted.max_message_size = static_cast<DAT_SEG_LENGTH>(attributes.max_message_size);
  wanted.max_rdma_size = static_cast<DAT_SEG_LENGTH>(attributes.max_rdma_size);
  wanted.max_recv_dtos = receives;
  wanted.max_request_dtos = requests;
  wanted.max_recv_iov = wanted.max_request_iov = wanted.max_rdma_read_iov = wanted.max_rdma_write_iov = 1;
  wanted.max_rdma_read_in = std::min(reads, attributes.max_rdma_read_per_ep_in);
  wanted.max_rdma_read_out = std::min(reads, attributes.max_rdma_read_per_ep_out);
  return wanted;
}

sockaddr_in6 Adapter::address() const {
  sockaddr_in6 copy{};
  const sockaddr* own = attributes.ia_address_ptr;
  std::memcpy(&copy, own, own->sa_family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in));
  return copy;
}

void Adapter::close() {
  check(dat_pz_free(pz.release()), "dat_pz_free");
  check(dat_ia_close(ia.get(), DAT_CLOSE_GRACEFUL_FLAG), "dat_ia_close");
  ia.release();
}

Region::Region(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, std::span<std::byte> memory, DAT_MEM_PRIV_FLAGS rights)
    : bytes{memory} {
  DAT_REGION_DESCRIPTION description{};
  description.for_va = memory.data();
  DAT_VLEN length = 0;
  DAT_VADDR address = 0;
  check(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, description, memory.size(), pz, rights, DAT_VA_TYPE_VA,
                       lmr.out(), &lmr_context, &rmr_context, &length, &address),
        "dat_lmr_create");
}

DAT_EVENT next_event(DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout) {
  DAT_EVENT event{};
  DAT_COUNT more = 0;
  DAT_RETURN code = DAT_SUCCESS;
  do {
    code = dat_evd_wait(evd, timeout, 1, &event, &more);
  } while (is(code, DAT_INTERRUPTED_CALL));
  check(code, "dat_evd_wait");
  return event;
}

const char* advice_on(DAT_EVENT_NUMBER outcome) {
  if (outcome != DAT_CONNECTION_EVENT_UNREACHABLE) return "";
  return ". Shared memory reaches no other host, but dapple-verbs and dapple-net do; DAPPLE_LOG=error gives "
         "the cause";
}

void check_event(const DAT_EVENT& event, DAT_EVENT_NUMBER expected) {
  if (event.event_number != expected) {
    throw Error{"expected " + name_of(expected) + " but got " + name_of(event.event_number) +
                advice_on(event.event_number)};
  }
  const DAT_DTO_COMPLETION_EVENT_DATA& transfer = event.event_data.dto_completion_event_data;
  if (expected == DAT_DTO_COMPLETION_EVENT && transfer.status != DAT_DTO_SUCCESS) {
    throw Error{"a transfer failed: " + name_of(transfer.status)};
  }
}

DAT_EVENT expect_event(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER expected, DAT_TIMEOUT timeout) {
  const DAT_EVENT event = next_event(evd, timeout);
  check_event(event, expected);
  return event;
}

void start_connect(DAT_EP_HANDLE ep, const void* address, DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout,
                   std::span<const std::byte> private_data, DAT_QOS qos) {
  check(dat_ep_connect(ep, static_cast<DAT_IA_ADDRESS_PTR>(const_cast<void*>(address)), qualifier, timeout,
                       static_cast<DAT_COUNT>(private_data.size()),
                       const_cast<std::byte*>(private_data.data()), qos, DAT_CONNECT_DEFAULT_FLAG),
        "dat_ep_connect");
}

void accept_next(DAT_EVD_HANDLE requests, DAT_EP_HANDLE ep, DAT_TIMEOUT timeout) {
  const DAT_EVENT event = expect_event(requests, DAT_CONNECTION_REQUEST_EVENT, timeout);
  check(dat_cr_accept(event.event_data.cr_arrival_event_data.cr_handle, ep, 0, nullptr), "dat_cr_accept");
}

}  // namespace dapple::tool
