// Attributes, parameters, masks and codes.
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "test/dat12/fixture.h"
#include "test/dat12/newer_side.h"

namespace dapple::test12 {
namespace {

struct Query : testing::Test, Side {
  DAT_EP_PARAM parameters_of(DAT_EP_HANDLE endpoint) {
    Output<DAT_EP_PARAM> param;
    ok(dat_ep_query(endpoint, DAT_EP_FIELD_ALL, param.get()));
    return *param.get();
  }
};

TEST(Open, AcceptsWhatSolarisSourcesAskFor) {
  std::string name = std::string{"RO_AWARE_"} + adapter_name();
  DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  ok(dat_ia_openv(name.data(), 8, &async, &ia, 1, 1, DAT_TRUE));
  ok(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));
  name = "no-such-adapter";
  EXPECT_EQ(dat_ia_open(name.data(), 8, &async, &ia), error(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED));
  EXPECT_EQ(dat_ia_open(nullptr, 8, &async, &ia), error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1));
}

TEST(Open, TheDefaultAdapterIsListedUnderThisVersion) {
  setenv("DAT_OVERRIDE", ABI_TABLE ".absent", 1);
  DAT_PROVIDER_INFO info{};
  DAT_PROVIDER_INFO* list = &info;
  DAT_COUNT count = 0;
  EXPECT_EQ(dat_registry_list_providers(1, &count, &list), DAT_SUCCESS);
  unsetenv("DAT_OVERRIDE");
  EXPECT_STREQ(info.ia_name, "dapple");
  EXPECT_EQ(info.dapl_version_major * 10 + info.dapl_version_minor, 12U);
}

TEST(Codes, EveryOneHasItsOwnName) {
  std::ifstream table{ABI_TABLE};
  int count = 0;
  for (std::string row; std::getline(table, row);) {
    std::string kind;
    std::string name;
    std::string enumeration;
    DAT_RETURN value = 0;
    std::istringstream{row} >> kind >> name >> enumeration >> value;
    if (kind != "enum" || !enumeration.starts_with("DAT_RETURN_") || name == "DAT_NO_SUBTYPE") continue;
    const char* type = nullptr;
    const char* subtype = nullptr;
    ok(dat_strerror(DAT_CLASS_ERROR | value, &type, &subtype));
    EXPECT_EQ(enumeration == "DAT_RETURN_TYPE" ? type : subtype, name);
    ++count;
  }
  EXPECT_EQ(count, 123);
}

TEST(Codes, ThoseOfDat2AloneHaveNone) {
  for (const DAT_RETURN code : {0x80150000U, 0x80170000U, 0x90000000U, 0x80060066U, 0x8006FFFFU}) {
    const char* type = nullptr;
    const char* subtype = nullptr;
    EXPECT_EQ(dat_strerror(code, &type, &subtype), DAT_INVALID_PARAMETER);
    EXPECT_TRUE(type != nullptr && subtype != nullptr);
  }
}

TEST_F(Query, SubtypesAreRenumbered) {
  EXPECT_EQ(dat_pz_free(pz), error(DAT_INVALID_STATE, DAT_INVALID_STATE_PZ_IN_USE));
  EXPECT_EQ(dat_pz_create(ia, nullptr), error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2));
  DAT_EVENT event{};
  EXPECT_EQ(dat_evd_dequeue(receives, &event), DAT_QUEUE_EMPTY);
  EXPECT_EQ(dat_evd_dequeue(connection, &event), error(DAT_QUEUE_EMPTY));
}

TEST_F(Query, ArgumentsAreCountedAsInThisVersion) {
  EXPECT_EQ(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, {.for_va = memory.data()}, 8, pz, DAT_MEM_PRIV_ALL_FLAG,
                           nullptr, nullptr, nullptr, nullptr, nullptr),
            error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG7));
  DAT_RMR_HANDLE rmr = DAT_HANDLE_NULL;
  ok(dat_rmr_create(pz, &rmr));
  const DAT_LMR_TRIPLET segment = local(0, 8);
  DAT_RMR_CONTEXT key = 0;
  EXPECT_EQ(
      dat_rmr_bind(rmr, nullptr, DAT_MEM_PRIV_ALL_FLAG, ep, cookie(0), DAT_COMPLETION_DEFAULT_FLAG, &key),
      error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2));
  EXPECT_EQ(
      dat_rmr_bind(rmr, &segment, DAT_MEM_PRIV_ALL_FLAG, ep, cookie(0), DAT_COMPLETION_DEFAULT_FLAG, nullptr),
      error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG7));
}

TEST_F(Query, AdapterAndProviderAgreeWithDat2) {
  Output<DAT_IA_ATTR> adapter;
  Output<DAT_PROVIDER_ATTR> provider;
  DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
  ok(dat_ia_query(ia, &evd, DAT_IA_FIELD_ALL, adapter.get(), DAT_PROVIDER_FIELD_ALL, provider.get()));
  EXPECT_EQ(evd, async);
  EXPECT_EQ(adapter_members(*adapter.get()), newer_adapter_members(ia));
  EXPECT_EQ(provider_members(*provider.get()), newer_provider_members(ia));
  EXPECT_EQ(adapter->ia_address_ptr->sa_family, AF_INET);
  EXPECT_LE(adapter->max_iov_segments_per_dto, 32);
  EXPECT_STREQ(provider->provider_name, adapter_name());
  EXPECT_EQ(provider->dapl_version_major * 10 + provider->dapl_version_minor, 12U);
  EXPECT_EQ(provider->completion_flags_supported & ~0x1F, 0);
  EXPECT_EQ(provider->num_provider_specific_attr, 0);
  EXPECT_EQ(provider->provider_specific_attr, nullptr);

  EXPECT_EQ(dat_ia_query(ia, &evd, DAT_IA_FIELD_ALL + 1, adapter.get(), 0, nullptr),
            error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3));
  EXPECT_EQ(DAT_GET_TYPE(dat_ia_query(ia, &evd, DAT_IA_FIELD_ALL, nullptr, 0, nullptr)),
            DAT_INVALID_PARAMETER);
}

TEST_F(Query, EndpointAttributesGoInAndComeOut) {
  const DAT_EP_ATTR wanted{.service_type = DAT_SERVICE_TYPE_RC,
                           .max_message_size = 70000,
                           .max_rdma_size = 90000,
                           .qos = DAT_QOS_BEST_EFFORT,
                           .recv_completion_flags = DAT_COMPLETION_SOLICITED_WAIT_FLAG,
                           .request_completion_flags = DAT_COMPLETION_UNSIGNALLED_FLAG,
                           .max_recv_dtos = 64,
                           .max_request_dtos = 128,
                           .max_recv_iov = 5,
                           .max_request_iov = 7,
                           .max_rdma_read_in = 2,
                           .max_rdma_read_out = 4,
                           .srq_soft_hw = 0,
                           .max_rdma_read_iov = 3,
                           .max_rdma_write_iov = 6,
                           .ep_transport_specific_count = 0,
                           .ep_transport_specific = nullptr,
                           .ep_provider_specific_count = 0,
                           .ep_provider_specific = nullptr};
  DAT_EP_HANDLE made = DAT_HANDLE_NULL;
  ok(dat_ep_create(ia, pz, receives, requests, connection, &wanted, &made));
  const DAT_EP_PARAM param = parameters_of(made);
  EXPECT_EQ(endpoint_members(param.ep_attr), endpoint_members(wanted));
  EXPECT_EQ(newer_endpoint_members(made), endpoint_members(wanted));
  EXPECT_EQ(param.ia_handle, ia);
  EXPECT_EQ(param.ep_state, DAT_EP_STATE_UNCONNECTED);
  EXPECT_EQ(param.pz_handle, pz);
  EXPECT_EQ(param.recv_evd_handle, receives);
  EXPECT_EQ(param.request_evd_handle, requests);
  EXPECT_EQ(param.connect_evd_handle, connection);
  EXPECT_EQ(param.srq_handle, DAT_HANDLE_NULL);
}

TEST_F(Query, AttributesThatDoNotFitAreRefused) {
  DAT_EP_HANDLE made = DAT_HANDLE_NULL;
  for (const auto size : {&DAT_EP_ATTR::max_message_size, &DAT_EP_ATTR::max_rdma_size}) {
    DAT_EP_PARAM param = parameters_of(ep);
    param.ep_attr.*size = (DAT_VLEN{1} << 32) + 64;
    EXPECT_EQ(dat_ep_create(ia, pz, receives, requests, connection, &param.ep_attr, &made),
              error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG6));
    EXPECT_EQ(
        dat_ep_modify(ep, DAT_EP_FIELD_EP_ATTR_MAX_MESSAGE_SIZE | DAT_EP_FIELD_EP_ATTR_MAX_RDMA_SIZE, &param),
        error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3));
    ok(dat_ep_modify(ep, DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS, &param));
  }
  DAT_EP_ATTR datagram = parameters_of(ep).ep_attr;
  datagram.service_type = static_cast<DAT_SERVICE_TYPE>(1);
  EXPECT_EQ(dat_ep_create(ia, pz, receives, requests, connection, &datagram, &made),
            error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG6));
}

TEST_F(Query, EachBitOfTheModifyMaskSelectsItsOwnMember) {
  DAT_EP_PARAM wanted{};
  ok(dat_pz_create(ia, &wanted.pz_handle));
  wanted.recv_evd_handle = evd(DAT_EVD_DTO_FLAG);
  wanted.request_evd_handle = evd(DAT_EVD_DTO_FLAG);
  wanted.connect_evd_handle = evd(DAT_EVD_CONNECTION_FLAG);
  const std::vector<std::pair<DAT_EP_PARAM_MASK, DAT_HANDLE DAT_EP_PARAM::*>> members{
      {DAT_EP_FIELD_PZ_HANDLE, &DAT_EP_PARAM::pz_handle},
      {DAT_EP_FIELD_RECV_EVD_HANDLE, &DAT_EP_PARAM::recv_evd_handle},
      {DAT_EP_FIELD_REQUEST_EVD_HANDLE, &DAT_EP_PARAM::request_evd_handle},
      {DAT_EP_FIELD_CONNECT_EVD_HANDLE, &DAT_EP_PARAM::connect_evd_handle}};
  DAT_EP_PARAM expected = parameters_of(ep);
  for (const auto& [bit, member] : members) {
    ok(dat_ep_modify(ep, bit, &wanted));
    expected.*member = wanted.*member;
    for (const auto& any : members) EXPECT_EQ(parameters_of(ep).*any.second, expected.*any.second) << bit;
  }
  wanted.ep_attr.max_request_dtos = 32;
  ok(dat_ep_modify(ep, DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_DTOS, &wanted));
  expected.ep_attr.max_request_dtos = 32;
  const DAT_EP_PARAM modified = parameters_of(ep);
  EXPECT_EQ(endpoint_members(modified.ep_attr), endpoint_members(expected.ep_attr));
}

TEST_F(Query, ARegion) {
  Output<DAT_LMR_PARAM> param;
  ok(dat_lmr_query(lmr, DAT_LMR_FIELD_ALL, param.get()));
  EXPECT_EQ(param->ia_handle, ia);
  EXPECT_EQ(param->mem_type, DAT_MEM_TYPE_VIRTUAL);
  EXPECT_EQ(param->region_desc.for_va, memory.data());
  EXPECT_EQ(param->length, memory.size());
  EXPECT_EQ(param->pz_handle, pz);
  EXPECT_EQ(param->mem_priv, DAT_MEM_PRIV_ALL_FLAG);
  EXPECT_EQ(param->lmr_context, lmr_context);
  EXPECT_EQ(param->rmr_context, rmr_context);
  EXPECT_EQ(param->registered_size, memory.size());
  EXPECT_EQ(param->registered_address, at(0));
  EXPECT_EQ(dat_lmr_query(lmr, DAT_LMR_FIELD_ALL, nullptr), error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3));
}

TEST_F(Query, SyncChecksEverySegmentOfALongList) {
  for (const auto sync : {dat_lmr_sync_rdma_read, dat_lmr_sync_rdma_write}) {
    std::vector<DAT_LMR_TRIPLET> segments(70, local(8, 8));
    ok(sync(ia, segments.data(), segments.size()));
    segments.back() = local(8, memory.size());
    EXPECT_EQ(DAT_GET_TYPE(sync(ia, segments.data(), segments.size())), DAT_INVALID_PARAMETER);
    segments.back() = local(8, (DAT_VLEN{1} << 32) + 8);
    EXPECT_EQ(DAT_GET_TYPE(sync(ia, segments.data(), segments.size())), DAT_INVALID_PARAMETER);
  }
}

TEST_F(Query, ANotificationObject) {
  const DAT_OS_WAIT_PROXY_AGENT agent{&memory, [](DAT_PVOID, DAT_EVD_HANDLE) {}};
  DAT_CNO_HANDLE cno = DAT_HANDLE_NULL;
  ok(dat_cno_create(ia, agent, &cno));
  Output<DAT_CNO_PARAM> param;
  ok(dat_cno_query(cno, DAT_CNO_FIELD_ALL, param.get()));
  EXPECT_EQ(param->ia_handle, ia);
  EXPECT_EQ(param->agent.instance_data, agent.instance_data);
  EXPECT_EQ(param->agent.proxy_agent_func, agent.proxy_agent_func);
  ok(dat_cno_modify_agent(cno, DAT_OS_WAIT_PROXY_AGENT_NULL));
  ok(dat_cno_query(cno, DAT_CNO_FIELD_AGENT, param.get()));
  EXPECT_EQ(param->agent.proxy_agent_func, nullptr);
}

TEST_F(Connected, AnEndpointReportsBothEnds) {
  Output<DAT_EP_PARAM> param;
  ok(dat_ep_query(client.ep, 0xFFFF, param.get()));  // MVAPICH2's mask, with a bit that 1.2 does not define.
  EXPECT_EQ(param->ep_state, DAT_EP_STATE_CONNECTED);
  EXPECT_EQ(param->remote_port_qual, server.qualifier);
  EXPECT_EQ(param->local_ia_address_ptr->sa_family, AF_INET);
  EXPECT_EQ(reinterpret_cast<sockaddr_in*>(param->remote_ia_address_ptr)->sin_addr.s_addr,
            server.address.sin_addr.s_addr);
  ok(dat_ep_query(server.ep, DAT_EP_FIELD_ALL, param.get()));
  EXPECT_EQ(param->local_port_qual, server.qualifier);

  DAT_EP_STATE state{};
  DAT_BOOLEAN receives_idle{};
  DAT_BOOLEAN requests_idle{};
  client.receive(client.local(0, 8), 1);
  ok(dat_ep_get_status(client.ep, &state, &receives_idle, &requests_idle));
  EXPECT_EQ(state, DAT_EP_STATE_CONNECTED);
  EXPECT_EQ(receives_idle, DAT_FALSE);
  EXPECT_EQ(requests_idle, DAT_TRUE);
}

}  // namespace
}  // namespace dapple::test12
