// Every handle argument of every DAT 1.2 function, given each kind of bad handle, and every output as null.
#include <fstream>
#include <functional>
#include <map>
#include <set>

#include "test/dat12/fixture.h"

extern "C" DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE ia, DAT_IA_HANDLE* result);

namespace dapple::test12 {
namespace {

// One live object of every type.
struct Objects : Side {
  Objects() {
    ok(dat_cno_create(ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
    ok(dat_rmr_create(pz, &rmr));
    ok(dat_srq_create(ia, pz, &srq_attr, &srq));
    listen();
    DAT_EP_HANDLE spare = DAT_HANDLE_NULL;
    ok(dat_ep_create(ia, pz, receives, requests, connection, nullptr, &spare));
    ok(dat_ep_query(spare, DAT_EP_FIELD_ALL, &ep_param));
    DAT_PSP_HANDLE placeholder = DAT_HANDLE_NULL;
    ok(dat_psp_create_any(ia, &free_qualifier, arrivals, DAT_PSP_CONSUMER_FLAG, &placeholder));
    ok(dat_psp_free(placeholder));
    ok(dat_rsp_create(ia, free_qualifier, spare, arrivals, &rsp));
    caller.connect(address, qualifier);
    cr = next_request();
  }

  [[nodiscard]] std::map<DAT_HANDLE_TYPE, DAT_HANDLE> by_type() const {
    return {{DAT_HANDLE_TYPE_CR, cr},   {DAT_HANDLE_TYPE_EP, ep},   {DAT_HANDLE_TYPE_EVD, receives},
            {DAT_HANDLE_TYPE_IA, ia},   {DAT_HANDLE_TYPE_LMR, lmr}, {DAT_HANDLE_TYPE_PSP, psp},
            {DAT_HANDLE_TYPE_PZ, pz},   {DAT_HANDLE_TYPE_RMR, rmr}, {DAT_HANDLE_TYPE_RSP, rsp},
            {DAT_HANDLE_TYPE_CNO, cno}, {DAT_HANDLE_TYPE_SRQ, srq}};
  }

  Side caller;
  DAT_CNO_HANDLE cno = DAT_HANDLE_NULL;
  DAT_RMR_HANDLE rmr = DAT_HANDLE_NULL;
  DAT_SRQ_HANDLE srq = DAT_HANDLE_NULL;
  DAT_RSP_HANDLE rsp = DAT_HANDLE_NULL;
  DAT_CR_HANDLE cr = DAT_HANDLE_NULL;
  DAT_CONN_QUAL free_qualifier = 0;
  DAT_SRQ_ATTR srq_attr{.max_recv_dtos = 4, .max_recv_iov = 1, .low_watermark = 0};
  DAT_EP_PARAM ep_param{};
};

// Converts to a pointer to any output. Conversion number `null_at`, from 1, gives null.
struct AnyOutput {
  template <class Value>
  operator Value*() {  // NOLINT(google-explicit-constructor)
    static_assert(sizeof(Value) <= sizeof bytes);
    return ++conversions == null_at ? nullptr : reinterpret_cast<Value*>(bytes.data());
  }
  int conversions = 0;
  int null_at = 0;
  alignas(16) std::array<char, 1024> bytes{};
};

constexpr int any_type = -1;

enum Role {
  first,     // The handle that the call acts on.
  further,   // Must belong to the first one's adapter.
  optional,  // The same, but may be null.
};

struct Argument {
  std::string call;
  int type;
  Role role;
  std::function<DAT_RETURN(DAT_HANDLE)> with;

  [[nodiscard]] std::string function() const { return call.substr(0, call.find('(')); }
};

struct Handles : testing::Test, Objects {
  std::vector<Argument> arguments();

  AnyOutput out;
  DAT_LMR_TRIPLET segment = local(0, 8);
  DAT_RMR_TRIPLET target = remote(0, 8);
  DAT_EVENT software{DAT_SOFTWARE_EVENT, DAT_HANDLE_NULL, {}};
  DAT_REGION_DESCRIPTION region{.for_va = memory.data()};
  DAT_IA_ADDRESS_PTR host = reinterpret_cast<DAT_IA_ADDRESS_PTR>(&address);
  DAT_EP_ATTR* attr = &ep_param.ep_attr;
};

// `h` is the argument under test.
#define ROW(type, role, call)                                                                           \
  Argument {                                                                                            \
#call, DAT_HANDLE_TYPE_##type, role, [this](DAT_HANDLE h) { return static_cast<void>(this), call; } \
  }
#define ANY(call)                                                                          \
  Argument {                                                                               \
#call, any_type, first, [this](DAT_HANDLE h) { return static_cast<void>(this), call; } \
  }

std::vector<Argument> Handles::arguments() {
  constexpr auto rights = DAT_MEM_PRIV_ALL_FLAG;
  constexpr auto consumer = DAT_PSP_CONSUMER_FLAG;
  constexpr auto qos = DAT_QOS_BEST_EFFORT;
  constexpr auto virtual_memory = DAT_MEM_TYPE_VIRTUAL;
  return {
      ANY(dat_get_handle_type(h, out)),
      ANY(dat_get_consumer_context(h, out)),
      ANY(dat_set_consumer_context(h, cookie(1))),
      ROW(IA, first, dats_get_ia_handle(h, out)),
      ROW(IA, first, dat_ia_close(h, DAT_CLOSE_ABRUPT_FLAG)),
      ROW(IA, first, dat_ia_query(h, out, DAT_IA_FIELD_ALL, out, 0, nullptr)),
      ROW(IA, first, dat_pz_create(h, out)),
      ROW(PZ, first, dat_pz_query(h, DAT_PZ_FIELD_ALL, out)),
      ROW(PZ, first, dat_pz_free(h)),
      ROW(IA, first, dat_lmr_create(h, virtual_memory, region, 8, pz, rights, out, out, out, out, out)),
      ROW(PZ, further, dat_lmr_create(ia, virtual_memory, region, 8, h, rights, out, out, out, out, out)),
      ROW(LMR, further, dat_lmr_create(ia, DAT_MEM_TYPE_LMR, {h}, 8, pz, rights, out, out, out, out, out)),
      ROW(LMR, first, dat_lmr_query(h, DAT_LMR_FIELD_ALL, out)),
      ROW(LMR, first, dat_lmr_free(h)),
      ROW(IA, first, dat_lmr_sync_rdma_read(h, &segment, 1)),
      ROW(IA, first, dat_lmr_sync_rdma_write(h, &segment, 1)),
      ROW(PZ, first, dat_rmr_create(h, out)),
      ROW(RMR, first, dat_rmr_query(h, DAT_RMR_FIELD_ALL, out)),
      ROW(RMR, first, dat_rmr_bind(h, &segment, rights, ep, cookie(1), plain, out)),
      ROW(EP, further, dat_rmr_bind(rmr, &segment, rights, h, cookie(1), plain, out)),
      ROW(RMR, first, dat_rmr_free(h)),
      ROW(IA, first, dat_cno_create(h, DAT_OS_WAIT_PROXY_AGENT{}, out)),
      ROW(CNO, first, dat_cno_modify_agent(h, DAT_OS_WAIT_PROXY_AGENT{})),
      ROW(CNO, first, dat_cno_query(h, DAT_CNO_FIELD_ALL, out)),
      ROW(CNO, first, dat_cno_wait(h, 0, out)),
      ROW(CNO, first, dat_cno_free(h)),
      ROW(IA, first, dat_evd_create(h, 8, cno, DAT_EVD_DTO_FLAG, out)),
      ROW(CNO, optional, dat_evd_create(ia, 8, h, DAT_EVD_DTO_FLAG, out)),
      ROW(EVD, first, dat_evd_modify_cno(h, cno)),
      ROW(CNO, optional, dat_evd_modify_cno(receives, h)),
      ROW(EVD, first, dat_evd_query(h, DAT_EVD_FIELD_ALL, out)),
      ROW(EVD, first, dat_evd_resize(h, 128)),
      ROW(EVD, first, dat_evd_enable(h)),
      ROW(EVD, first, dat_evd_disable(h)),
      ROW(EVD, first, dat_evd_set_unwaitable(h)),
      ROW(EVD, first, dat_evd_clear_unwaitable(h)),
      ROW(EVD, first, dat_evd_post_se(h, &software)),
      ROW(EVD, first, dat_evd_dequeue(h, out)),
      ROW(EVD, first, dat_evd_wait(h, 0, 1, out, out)),
      ROW(EVD, first, dat_evd_free(h)),
      ROW(IA, first, dat_ep_create(h, pz, receives, requests, connection, attr, out)),
      ROW(PZ, optional, dat_ep_create(ia, h, receives, requests, connection, attr, out)),
      ROW(EVD, optional, dat_ep_create(ia, pz, h, requests, connection, attr, out)),
      ROW(EVD, optional, dat_ep_create(ia, pz, receives, h, connection, attr, out)),
      ROW(EVD, optional, dat_ep_create(ia, pz, receives, requests, h, attr, out)),
      ROW(IA, first, dat_ep_create_with_srq(h, pz, receives, requests, connection, srq, attr, out)),
      ROW(PZ, optional, dat_ep_create_with_srq(ia, h, receives, requests, connection, srq, attr, out)),
      ROW(EVD, optional, dat_ep_create_with_srq(ia, pz, h, requests, connection, srq, attr, out)),
      ROW(EVD, optional, dat_ep_create_with_srq(ia, pz, receives, h, connection, srq, attr, out)),
      ROW(EVD, optional, dat_ep_create_with_srq(ia, pz, receives, requests, h, srq, attr, out)),
      ROW(SRQ, further, dat_ep_create_with_srq(ia, pz, receives, requests, connection, h, attr, out)),
      ROW(EP, first, dat_ep_query(h, DAT_EP_FIELD_ALL, out)),
      ROW(EP, first, dat_ep_modify(h, DAT_EP_FIELD_PZ_HANDLE, &ep_param)),
      ROW(EP, first, dat_ep_get_status(h, out, out, out)),
      ROW(EP, first, dat_ep_connect(h, host, qualifier, patience, 0, nullptr, qos, DAT_CONNECT_DEFAULT_FLAG)),
      ROW(EP, first, dat_ep_dup_connect(h, ep, patience, 0, nullptr, qos)),
      ROW(EP, further, dat_ep_dup_connect(ep, h, patience, 0, nullptr, qos)),
      ROW(EP, first, dat_ep_disconnect(h, DAT_CLOSE_ABRUPT_FLAG)),
      ROW(EP, first, dat_ep_post_send(h, 1, &segment, cookie(1), plain)),
      ROW(EP, first, dat_ep_post_recv(h, 1, &segment, cookie(1), plain)),
      ROW(EP, first, dat_ep_post_rdma_read(h, 1, &segment, cookie(1), &target, plain)),
      ROW(EP, first, dat_ep_post_rdma_write(h, 1, &segment, cookie(1), &target, plain)),
      ROW(EP, first, dat_ep_recv_query(h, out, out)),
      ROW(EP, first, dat_ep_set_watermark(h, 1, 2)),
      ROW(EP, first, dat_ep_reset(h)),
      ROW(EP, first, dat_ep_free(h)),
      ROW(IA, first, dat_srq_create(h, pz, &srq_attr, out)),
      ROW(PZ, further, dat_srq_create(ia, h, &srq_attr, out)),
      ROW(SRQ, first, dat_srq_post_recv(h, 1, &segment, cookie(1))),
      ROW(SRQ, first, dat_srq_query(h, DAT_SRQ_FIELD_ALL, out)),
      ROW(SRQ, first, dat_srq_resize(h, 8)),
      ROW(SRQ, first, dat_srq_set_lw(h, 1)),
      ROW(SRQ, first, dat_srq_free(h)),
      ROW(IA, first, dat_psp_create(h, free_qualifier, arrivals, consumer, out)),
      ROW(EVD, further, dat_psp_create(ia, free_qualifier, h, consumer, out)),
      ROW(IA, first, dat_psp_create_any(h, out, arrivals, consumer, out)),
      ROW(EVD, further, dat_psp_create_any(ia, out, h, consumer, out)),
      ROW(PSP, first, dat_psp_query(h, DAT_PSP_FIELD_ALL, out)),
      ROW(PSP, first, dat_psp_free(h)),
      ROW(IA, first, dat_rsp_create(h, free_qualifier, ep, arrivals, out)),
      ROW(EP, optional, dat_rsp_create(ia, free_qualifier, h, arrivals, out)),
      ROW(EVD, further, dat_rsp_create(ia, free_qualifier, ep, h, out)),
      ROW(RSP, first, dat_rsp_query(h, DAT_RSP_FIELD_ALL, out)),
      ROW(RSP, first, dat_rsp_free(h)),
      ROW(CR, first, dat_cr_query(h, DAT_CR_FIELD_ALL, out)),
      ROW(CR, first, dat_cr_accept(h, ep, 0, nullptr)),
      ROW(EP, further, dat_cr_accept(cr, h, 0, nullptr)),
      ROW(CR, first, dat_cr_handoff(h, qualifier)),
      ROW(CR, first, dat_cr_reject(h)),
  };
}

void expect_refused(const Argument& argument, DAT_HANDLE handle, const char* kind) {
  const DAT_RETURN code = argument.with(handle);
  EXPECT_EQ(DAT_GET_TYPE(code), DAT_INVALID_HANDLE) << argument.call << " with " << kind;
  EXPECT_LE(DAT_GET_SUBTYPE(code), DAT_INVALID_HANDLE10) << argument.call << " with " << kind;
}

TEST_F(Handles, TheTableHasEveryFunctionThatTakesOne) {
  std::set<std::string> tested{"dat_ia_openv", "dat_strerror", "dat_registry_list_providers",
                               "dat_registry_add_provider", "dat_registry_remove_provider"};
  for (const Argument& argument : arguments()) tested.insert(argument.function());
  std::set<std::string> exported;
  std::ifstream table{ABI_TABLE};
  for (std::string word; table >> word;) {
    if (word == "symbol" && table >> word) exported.insert(word);
  }
  EXPECT_EQ(tested, exported);
}

TEST_F(Handles, NullGarbageAndOtherTypesAreRefused) {
  for (const Argument& argument : arguments()) {
    if (argument.role != optional) expect_refused(argument, DAT_HANDLE_NULL, "null");
    for (DAT_HANDLE garbage : {DAT_UL_TO_IA_HANDLE(1), DAT_UL_TO_IA_HANDLE(0xDEADBEEFDEADBEE0),
                               static_cast<void*>(&ep), static_cast<void*>(static_cast<char*>(ep) + 1)}) {
      expect_refused(argument, garbage, "garbage");
    }
    for (const auto& [type, handle] : by_type()) {
      if (argument.type != any_type && argument.type != type)
        expect_refused(argument, handle, "another type");
    }
  }
  for (const auto& [type, handle] : by_type()) {
    DAT_HANDLE_TYPE reported{};
    ok(dat_get_handle_type(handle, &reported));
    EXPECT_EQ(reported, type);
  }
}

TEST_F(Handles, NullOutputsAreRefusedUnlessOptional) {
  const std::map<std::string, int> optional_outputs{
      {"dat_ia_query", 1}, {"dat_lmr_create", 4}, {"dat_ep_get_status", 3}, {"dat_ep_recv_query", 2}};
  for (const Argument& argument : arguments()) {
    if (argument.role != first) continue;
    out.conversions = out.null_at = 0;
    expect_refused(argument, DAT_HANDLE_NULL, "null");
    const int outputs = out.conversions;
    DAT_HANDLE handle = argument.type == any_type ? pz : by_type().at(DAT_HANDLE_TYPE(argument.type));
    int accepted = 0;
    for (out.null_at = 1; out.null_at <= outputs; ++out.null_at) {
      out.conversions = 0;
      const DAT_RETURN code = argument.with(handle);
      accepted += code == DAT_SUCCESS ? 1 : 0;
      EXPECT_TRUE(code == DAT_SUCCESS || DAT_GET_TYPE(code) == DAT_INVALID_PARAMETER) << argument.call;
    }
    const auto found = optional_outputs.find(argument.function());
    EXPECT_EQ(accepted, found != optional_outputs.end() ? found->second : 0) << argument.call;
  }
}

TEST_F(Handles, ThoseOfOtherAdaptersAndFreedOnesAreRefused) {
  const auto expect_all_refused = [this](const std::map<DAT_HANDLE_TYPE, DAT_HANDLE>& handles, bool live) {
    for (const Argument& argument : arguments()) {
      for (const auto& [type, handle] : handles) {
        if (live && argument.role == first) continue;
        if (argument.type == type || argument.type == any_type) {
          expect_refused(argument, handle, live ? "another adapter's" : "a dead one");
        }
      }
    }
  };
  std::map<DAT_HANDLE_TYPE, DAT_HANDLE> closed;
  {
    const Objects other;
    closed = other.by_type();
    expect_all_refused(closed, true);
  }
  expect_all_refused(closed, false);

  const Objects other;
  auto freed = other.by_type();
  freed.erase(DAT_HANDLE_TYPE_IA);
  freed[DAT_HANDLE_TYPE_EVD] = other.evd(DAT_EVD_DTO_FLAG);
  ok(dat_pz_create(other.ia, &freed[DAT_HANDLE_TYPE_PZ]));
  for (const Argument& argument : arguments()) {
    if (argument.function().ends_with("_free") || argument.function() == "dat_cr_reject") {
      ok(argument.with(freed.at(static_cast<DAT_HANDLE_TYPE>(argument.type))));
    }
  }
  expect_all_refused(freed, false);
}

}  // namespace
}  // namespace dapple::test12
