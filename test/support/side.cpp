#include "test/support/side.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "test/support/polling.h"

namespace dapple::test {
namespace {

DAT_COUNT segment_count(const Buffer& buffer) { return buffer.data != nullptr ? 1 : 0; }
DAT_COUNT size_of(const std::string& data) { return static_cast<DAT_COUNT>(data.size()); }
void* bytes_of(const std::string& data) { return data.empty() ? nullptr : const_cast<char*>(data.data()); }

}  // namespace

DAT_IA_ADDRESS_PTR Address::pointer() const {
  return reinterpret_cast<DAT_IA_ADDRESS_PTR>(const_cast<sockaddr_in*>(&host));
}

DAT_RETURN Endpoint::connect(const Address& to, const std::string& data, DAT_TIMEOUT timeout) const {
  return dat_ep_connect(handle, to.pointer(), to.qualifier, timeout, size_of(data), bytes_of(data),
                        DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
}

DAT_RETURN Endpoint::accept(DAT_CR_HANDLE request, const std::string& data) const {
  return dat_cr_accept(request, handle, size_of(data), bytes_of(data));
}

DAT_RETURN Endpoint::disconnect(DAT_CLOSE_FLAGS how) const { return dat_ep_disconnect(handle, how); }

DAT_RETURN Endpoint::receive(const Buffer& into, uint64_t id, unsigned flags) const {
  DAT_LMR_TRIPLET segment = into.local();
  return dat_ep_post_recv(handle, segment_count(into), into.data != nullptr ? &segment : nullptr, cookie(id),
                          as<DAT_COMPLETION_FLAGS>(flags));
}

DAT_RETURN Endpoint::send(const Buffer& from, uint64_t id, unsigned flags) const {
  DAT_LMR_TRIPLET segment = from.local();
  return post_between_polls(*this, [&] {
    return dat_ep_post_send(handle, segment_count(from), from.data != nullptr ? &segment : nullptr,
                            cookie(id), as<DAT_COMPLETION_FLAGS>(flags));
  });
}

DAT_RETURN Endpoint::write(const Buffer& from, DAT_RMR_TRIPLET to, uint64_t id, unsigned flags) const {
  DAT_LMR_TRIPLET segment = from.local();
  return post_between_polls(*this, [&] {
    return dat_ep_post_rdma_write(handle, segment_count(from), &segment, cookie(id), &to,
                                  as<DAT_COMPLETION_FLAGS>(flags));
  });
}

DAT_RETURN Endpoint::read(const Buffer& into, DAT_RMR_TRIPLET from, uint64_t id, unsigned flags) const {
  DAT_LMR_TRIPLET segment = into.local();
  return post_between_polls(*this, [&] {
    return dat_ep_post_rdma_read(handle, segment_count(into), &segment, cookie(id), &from,
                                 as<DAT_COMPLETION_FLAGS>(flags));
  });
}

DAT_RETURN Endpoint::write_immediate(const Buffer& from, DAT_RMR_TRIPLET to, uint32_t value, uint64_t id,
                                     unsigned flags) const {
  DAT_LMR_TRIPLET segment = from.local();
  return post_between_polls(*this, [&] {
    return dat_ib_post_rdma_write_immed(handle, segment_count(from), &segment, cookie(id), &to, value, flags);
  });
}

DAT_RETURN Endpoint::fetch_add(const Buffer& old, DAT_RMR_TRIPLET target, uint64_t addend,
                               uint64_t id) const {
  DAT_LMR_TRIPLET segment = old.local();
  return post_between_polls(*this, [&] {
    return dat_ib_post_fetch_and_add(handle, addend, &segment, cookie(id), &target,
                                     DAT_COMPLETION_DEFAULT_FLAG);
  });
}

DAT_RETURN Endpoint::compare_swap(const Buffer& old, DAT_RMR_TRIPLET target, uint64_t compare, uint64_t swap,
                                  uint64_t id) const {
  DAT_LMR_TRIPLET segment = old.local();
  return post_between_polls(*this, [&] {
    return dat_ib_post_cmp_and_swap(handle, compare, swap, &segment, cookie(id), &target,
                                    DAT_COMPLETION_DEFAULT_FLAG);
  });
}

DAT_RMR_TRIPLET Endpoint::bind(DAT_RMR_HANDLE rmr, const Buffer& window, unsigned rights, uint64_t id,
                               unsigned flags, Where where) const {
  const DAT_LMR_TRIPLET range = window.local();
  DAT_RMR_TRIPLET remote = window.remote();
  ok(dat_rmr_bind(rmr, window.lmr, &range, as<DAT_MEM_PRIV_FLAGS>(rights), DAT_VA_TYPE_VA, handle, cookie(id),
                  as<DAT_COMPLETION_FLAGS>(flags), &remote.rmr_context),
     where);
  return remote;
}

DAT_EP_STATE Endpoint::state(Where where) const {
  DAT_EP_STATE state{};
  ok(dat_ep_get_status(handle, &state, nullptr, nullptr), where);
  return state;
}

DAT_EP_PARAM Endpoint::query(Where where) const {
  DAT_EP_PARAM parameters{};
  ok(dat_ep_query(handle, DAT_EP_FIELD_ALL, &parameters), where);
  return parameters;
}

DAT_CONNECTION_EVENT_DATA Endpoint::expect(DAT_EVENT_NUMBER number, Where where) const {
  const DAT_CONNECTION_EVENT_DATA data =
      expect_event(connection, number, where).event_data.connect_event_data;
  require(data.ep_handle == handle, "the connection event names its endpoint", where);
  return data;
}

void Endpoint::expect_end(Where where) const {
  const DAT_EVENT event = next_event(connection, where);
  if (event.event_number != DAT_CONNECTION_EVENT_DISCONNECTED &&
      event.event_number != DAT_CONNECTION_EVENT_BROKEN) {
    fail("expected DISCONNECTED or BROKEN, got " + describe(event), where);
  }
  require(event.event_data.connect_event_data.ep_handle == handle, "the event names its endpoint", where);
  require(state(where) == DAT_EP_STATE_DISCONNECTED, "the state changes before the event is queued", where);
}

DAT_EVENT Endpoint::expect_request(uint64_t id, DAT_DTO_COMPLETION_STATUS status, Where where) const {
  const DAT_EVENT event = expect_completion(requests, id, status, where);
  require(event.event_number == DAT_RMR_BIND_COMPLETION_EVENT ||
              event.event_data.dto_completion_event_data.ep_handle == handle,
          "the completion names its endpoint", where);
  return event;
}

DAT_EVENT Endpoint::expect_receive(uint64_t id, size_t length, Where where) const {
  const DAT_EVENT event = expect_completion(receives, id, DAT_DTO_SUCCESS, where);
  const DAT_DTO_COMPLETION_EVENT_DATA& data = event.event_data.dto_completion_event_data;
  require(data.ep_handle == handle, "the completion names its endpoint", where);
  if (data.transfered_length != length) {
    fail("expected " + std::to_string(length) + " bytes, got " + std::to_string(data.transfered_length),
         where);
  }
  return event;
}

void Endpoint::expect_failed_receive(uint64_t id, DAT_DTO_COMPLETION_STATUS status, Where where) const {
  const DAT_EVENT event = expect_completion(receives, id, status, where);
  require(event.event_data.dto_completion_event_data.ep_handle == handle, "the completion names its endpoint",
          where);
}

DAT_CR_HANDLE Listener::next_request(Where where) const {
  return expect_event(evd, DAT_CONNECTION_REQUEST_EVENT, where).event_data.cr_arrival_event_data.cr_handle;
}

DAT_EP_ATTR usual_attributes() {
  DAT_EP_ATTR attributes{};
  attributes.service_type = DAT_SERVICE_TYPE_RC;
  attributes.max_message_size = attributes.max_rdma_size = 8U << 20U;
  attributes.max_recv_dtos = attributes.max_request_dtos = 64;
  attributes.max_recv_iov = attributes.max_request_iov = 4;
  attributes.max_rdma_read_iov = attributes.max_rdma_write_iov = 4;
  attributes.max_rdma_read_in = attributes.max_rdma_read_out = 4;
  attributes.srq_soft_hw = DAT_HW_DEFAULT;
  return attributes;
}

Side::Side(const char* name, Where where) {
  const DAT_RETURN code = dat_ia_open(const_cast<char*>(name), 64, &async, &ia);
  if (code != DAT_SUCCESS) fail(std::string{"cannot open "} + name + ": " + code_name(code), where);
  ok(dat_ia_query(ia, nullptr, DAT_IA_FIELD_ALL, &limits, DAT_PROVIDER_FIELD_ALL, &provider), where);
  pz = zone(where);
}

Side::~Side() {
  if (ia != DAT_HANDLE_NULL) refused(close(), DAT_SUCCESS);
  for (const auto& [address, size] : mappings_) munmap(address, size);
}

DAT_RETURN Side::close(DAT_CLOSE_FLAGS how) {
  const DAT_RETURN code = dat_ia_close(ia, how);
  if (code == DAT_SUCCESS) ia = DAT_HANDLE_NULL;
  return code;
}

DAT_EVD_HANDLE Side::evd(unsigned streams, DAT_COUNT length, DAT_CNO_HANDLE cno, Where where) const {
  DAT_EVD_HANDLE handle = DAT_HANDLE_NULL;
  ok(dat_evd_create(ia, length, cno, as<DAT_EVD_FLAGS>(streams), &handle), where);
  return handle;
}

DAT_PZ_HANDLE Side::zone(Where where) const {
  DAT_PZ_HANDLE handle = DAT_HANDLE_NULL;
  ok(dat_pz_create(ia, &handle), where);
  return handle;
}

DAT_CNO_HANDLE Side::cno(Where where) const {
  DAT_CNO_HANDLE handle = DAT_HANDLE_NULL;
  ok(dat_cno_create(ia, DAT_OS_WAIT_PROXY_AGENT{}, &handle), where);
  return handle;
}

DAT_RMR_HANDLE Side::rmr(Where where) const {
  DAT_RMR_HANDLE handle = DAT_HANDLE_NULL;
  ok(dat_rmr_create(pz, &handle), where);
  return handle;
}

DAT_SRQ_HANDLE Side::srq(DAT_COUNT depth, Where where) const {
  DAT_SRQ_ATTR attributes{depth, 2, DAT_SRQ_LW_DEFAULT};
  DAT_SRQ_HANDLE handle = DAT_HANDLE_NULL;
  ok(dat_srq_create(ia, pz, &attributes, &handle), where);
  return handle;
}

Endpoint Side::endpoint(const EndpointOptions& options, Where where) const {
  const auto given_or_new = [&](const std::optional<DAT_EVD_HANDLE>& given, unsigned streams,
                                DAT_COUNT length) {
    return given ? *given : evd(streams, std::clamp(length, 16, limits.max_evd_qlen), DAT_HANDLE_NULL, where);
  };
  Endpoint made;
  made.receives = given_or_new(options.receives, DAT_EVD_DTO_FLAG, 2 * options.attributes.max_recv_dtos);
  made.requests = given_or_new(options.requests, transfer_streams, 2 * options.attributes.max_request_dtos);
  made.connection = given_or_new(options.connection, DAT_EVD_CONNECTION_FLAG, 16);
  DAT_PZ_HANDLE in_zone = options.pz.value_or(pz);
  ok(options.srq != DAT_HANDLE_NULL
         ? dat_ep_create_with_srq(ia, in_zone, made.receives, made.requests, made.connection, options.srq,
                                  &options.attributes, &made.handle)
         : dat_ep_create(ia, in_zone, made.receives, made.requests, made.connection, &options.attributes,
                         &made.handle),
     where);
  return made;
}

Listener Side::listen(DAT_PSP_FLAGS flags, DAT_EVD_HANDLE given, Where where) const {
  Listener made{DAT_HANDLE_NULL, given != DAT_HANDLE_NULL ? given : evd(DAT_EVD_CR_FLAG), address(0)};
  ok(dat_psp_create_any(ia, &made.address.qualifier, made.evd, flags, &made.handle), where);
  return made;
}

Listener Side::reserve(DAT_EP_HANDLE endpoint, Where where) const {
  Listener made{DAT_HANDLE_NULL, evd(DAT_EVD_CR_FLAG), unused_address(where)};
  ok(dat_rsp_create(ia, made.address.qualifier, endpoint, made.evd, &made.handle), where);
  return made;
}

uint8_t* Side::memory(size_t size) {
  void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(data != MAP_FAILED, "a buffer can be mapped");
  const std::lock_guard lock{mutex_};
  mappings_.emplace_back(data, size);
  return static_cast<uint8_t*>(data);
}

Buffer Side::buffer(size_t size, unsigned rights, DAT_PZ_HANDLE in_zone, Where where) {
  return enroll(memory(size), size, rights, in_zone, where);
}

Buffer Side::filled(size_t size, uint64_t seed, Where where) {
  const Buffer made = buffer(size, all_rights, DAT_HANDLE_NULL, where);
  made.fill(seed);
  return made;
}

Buffer Side::enroll(void* data, size_t size, unsigned rights, DAT_PZ_HANDLE in_zone, Where where) const {
  Buffer made{static_cast<uint8_t*>(data), size};
  DAT_REGION_DESCRIPTION region{};
  region.for_va = data;
  ok(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, region, size, in_zone != DAT_HANDLE_NULL ? in_zone : pz,
                    as<DAT_MEM_PRIV_FLAGS>(rights), DAT_VA_TYPE_VA, &made.lmr, &made.local_key,
                    &made.remote_key, nullptr, nullptr),
     where);
  return made;
}

Address Side::address(DAT_CONN_QUAL qualifier) const {
  Address made{{}, qualifier};
  std::memcpy(&made.host, limits.ia_address_ptr, sizeof made.host);
  return made;
}

// The candidates lie below the kernel's ephemeral ports, and differ between processes that run at once.
Address Side::unused_address(Where where) const {
  static std::atomic<unsigned> counter{static_cast<unsigned>(getpid()) * 1009U};
  DAT_EVD_HANDLE requests = evd(DAT_EVD_CR_FLAG, 1, DAT_HANDLE_NULL, where);
  for (int attempt = 0; attempt < 100; ++attempt) {
    const DAT_CONN_QUAL qualifier = 11000 + counter++ % 20000;
    DAT_PSP_HANDLE probe = DAT_HANDLE_NULL;
    const DAT_RETURN code = dat_psp_create(ia, qualifier, requests, DAT_PSP_CONSUMER_FLAG, &probe);
    if (has_type(code, DAT_CONN_QUAL_IN_USE)) continue;
    ok(code, where);
    ok(dat_psp_free(probe), where);
    ok(dat_evd_free(requests), where);
    return address(qualifier);
  }
  fail("found no free qualifier", where);
}

std::optional<std::string> Side::named_attribute(const std::string& name) const {
  for (DAT_COUNT index = 0; index < provider.num_provider_specific_attr; ++index) {
    const DAT_NAMED_ATTR& attribute = provider.provider_specific_attr[index];
    if (name == attribute.name) return attribute.value;
  }
  return std::nullopt;
}

void connect(const Endpoint& active, const Side& passive_side, const Endpoint& passive, Where where) {
  const Listener listener = passive_side.listen(DAT_PSP_CONSUMER_FLAG, DAT_HANDLE_NULL, where);
  connect(active, listener, passive, where);
  ok(dat_psp_free(listener.handle), where);
  ok(dat_evd_free(listener.evd), where);
}

void connect(const Endpoint& active, const Listener& listener, const Endpoint& passive, Where where) {
  ok(active.connect(listener.address), where);
  ok(passive.accept(listener.next_request(where)), where);
  active.expect(DAT_CONNECTION_EVENT_ESTABLISHED, where);
  passive.expect(DAT_CONNECTION_EVENT_ESTABLISHED, where);
  warm_up_connection(active, passive, where);
}

void expect_delivery(Side& from_side, const Endpoint& from, Side& to_side, const Endpoint& to, Where where) {
  constexpr size_t size = 200;
  constexpr uint64_t id = 7777;
  const Buffer source = from_side.filled(size, id, where);
  const Buffer sink = to_side.buffer(size, local_rights, to.query(where).pz_handle, where);
  ok(to.receive(sink, id), where);
  ok(from.send(source, id), where);
  from.expect_request(id, DAT_DTO_SUCCESS, where);
  to.expect_receive(id, size, where);
  require(sink.holds(id), "the message arrives intact", where);
  ok(dat_lmr_free(source.lmr), where);
  ok(dat_lmr_free(sink.lmr), where);
}

Pair::Pair(Where where) { reconnect({}, {}, where); }

void Pair::reconnect(const EndpointOptions& for_client, const EndpointOptions& for_server, Where where) {
  client = client_side.endpoint(for_client, where);
  server = server_side.endpoint(for_server, where);
  connect(client, server_side, server, where);
}

void Pair::expect_healthy(Where where) {
  expect_delivery(client_side, client, server_side, server, where);
  expect_delivery(server_side, server, client_side, client, where);
}

}  // namespace dapple::test
