#include "test/dat12/fixture.h"

#include <cstdlib>

namespace dapple::test12 {

char* adapter_name() {
  static std::string name =
      std::getenv("DAPPLE_TEST_IA") != nullptr ? std::getenv("DAPPLE_TEST_IA") : "dapple-shm";
  return name.data();
}

void ok(DAT_RETURN code, const char* file, int line) {
  if (code == DAT_SUCCESS) return;
  const char* type = "";
  const char* subtype = "";
  dat_strerror(code, &type, &subtype);
  throw std::runtime_error{std::string{file} + ":" + std::to_string(line) + ": " + type + " " + subtype};
}

DAT_EVENT expect_event(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number) {
  Output<DAT_EVENT> event;
  DAT_COUNT remaining = 0;
  ok(dat_evd_wait(evd, patience, 1, event.get(), &remaining));
  EXPECT_EQ(event->event_number, number);
  EXPECT_EQ(event->evd_handle, evd);
  return *event.get();
}

Side::Side(char* name) {
  ok(dat_ia_open(name, 8, &async, &ia));
  DAT_IA_ATTR attributes{};
  ok(dat_ia_query(ia, nullptr, DAT_IA_FIELD_ALL, &attributes, 0, nullptr));
  std::memcpy(&address, attributes.ia_address_ptr, sizeof address);
  ok(dat_pz_create(ia, &pz));
  ok(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, {.for_va = memory.data()}, memory.size(), pz,
                    DAT_MEM_PRIV_ALL_FLAG, &lmr, &lmr_context, &rmr_context, nullptr, nullptr));
  receives = evd(DAT_EVD_DTO_FLAG);
  requests = evd(DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG);
  connection = evd(DAT_EVD_CONNECTION_FLAG);
  arrivals = evd(DAT_EVD_CR_FLAG);
  ok(dat_ep_create(ia, pz, receives, requests, connection, nullptr, &ep));
}

Side::~Side() { EXPECT_EQ(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG), DAT_SUCCESS); }

DAT_EVD_HANDLE Side::evd(unsigned streams) const {
  DAT_EVD_HANDLE made = DAT_HANDLE_NULL;
  ok(dat_evd_create(ia, 64, DAT_HANDLE_NULL, static_cast<DAT_EVD_FLAGS>(streams), &made));
  return made;
}

void Side::listen() { ok(dat_psp_create_any(ia, &qualifier, arrivals, DAT_PSP_CONSUMER_FLAG, &psp)); }

void Side::connect(const sockaddr_in& host, DAT_CONN_QUAL to, std::string private_data) const {
  sockaddr_in copy = host;
  ok(dat_ep_connect(ep, reinterpret_cast<DAT_IA_ADDRESS_PTR>(&copy), to, patience,
                    static_cast<DAT_COUNT>(private_data.size()), private_data.data(), DAT_QOS_BEST_EFFORT,
                    DAT_CONNECT_DEFAULT_FLAG));
}

DAT_CR_HANDLE Side::next_request() const {
  return expect_event(arrivals, DAT_CONNECTION_REQUEST_EVENT).event_data.cr_arrival_event_data.cr_handle;
}

void Side::receive(DAT_LMR_TRIPLET segment, uint64_t id) const {
  ok(dat_ep_post_recv(ep, 1, &segment, cookie(id), DAT_COMPLETION_DEFAULT_FLAG));
}

void Side::send(DAT_LMR_TRIPLET segment, uint64_t id) const {
  ok(dat_ep_post_send(ep, 1, &segment, cookie(id), DAT_COMPLETION_DEFAULT_FLAG));
}

void Side::expect_completion(DAT_EVD_HANDLE from, uint64_t id, DAT_VLEN length) const {
  const auto done = expect_event(from, DAT_DTO_COMPLETION_EVENT).event_data.dto_completion_event_data;
  EXPECT_EQ(done.ep_handle, ep);
  EXPECT_EQ(done.user_cookie.as_64, id);
  EXPECT_EQ(done.status, DAT_DTO_SUCCESS);
  EXPECT_EQ(done.transfered_length, length);
}

void connect(const Side& client, Side& server) {
  server.listen();
  client.connect(server.address, server.qualifier);
  ok(dat_cr_accept(server.next_request(), server.ep, 0, nullptr));
  expect_event(server.connection, DAT_CONNECTION_EVENT_ESTABLISHED);
  expect_event(client.connection, DAT_CONNECTION_EVENT_ESTABLISHED);
}

}  // namespace dapple::test12
