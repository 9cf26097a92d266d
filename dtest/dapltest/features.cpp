// The function and feature test. Groups and case numbers are the original tool's.
#include <algorithm>
#include <array>
#include <cstdio>
#include <string_view>

#include "dtest/common/options.h"
#include "dtest/common/pattern.h"
#include "dtest/common/stopwatch.h"
#include "dtest/dapltest/rig.h"
#include "dtest/dapltest/tests.h"

namespace dapple::tool::dapltest {
namespace {

// Every case gets a fresh one.
struct Bench : Rig {
  explicit Bench(const Settings& settings)
      : Rig{settings.adapter}, name{settings.adapter}, qualifier{first_spare_qualifier(settings.port)} {}

  [[nodiscard]] DAT_IA_HANDLE ia() const { return adapter.ia.get(); }
  [[nodiscard]] DAT_PZ_HANDLE pz() const { return adapter.pz.get(); }

  [[nodiscard]] Pz create_pz() const {
    Pz zone;
    check(dat_pz_create(ia(), zone.out()), "dat_pz_create");
    return zone;
  }

  [[nodiscard]] Cno create_cno() const {
    Cno cno;
    check(dat_cno_create(ia(), DAT_OS_WAIT_PROXY_AGENT{}, cno.out()), "dat_cno_create");
    return cno;
  }

  // Sets `qualifier`.
  [[nodiscard]] Psp listen() { return adapter.listen_anywhere(qualifier, requests.get()); }

  std::string name;
  DAT_CONN_QUAL qualifier;
};

void expect(DAT_RETURN code, DAT_RETURN_TYPE wanted) {
  if (!is(code, wanted)) throw Error{"expected " + describe(wanted) + " but got " + describe(code)};
}

void expect_values(DAT_RETURN code, const auto& are_right) {
  expect(code, DAT_SUCCESS);
  if (!are_right()) throw Error{"the query describes something else"};
}

DAT_RETURN try_open(std::string name, Ia& ia) {
  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  return dat_ia_open(name.data(), 8, &async_evd, ia.out());
}

DAT_RETURN try_register(const Bench& bench, DAT_PZ_HANDLE pz, std::span<std::byte> memory) {
  DAT_REGION_DESCRIPTION where{};
  where.for_va = memory.data();
  Region made;
  DAT_VLEN length = 0;
  DAT_VADDR address = 0;
  return dat_lmr_create(bench.ia(), DAT_MEM_TYPE_VIRTUAL, where, memory.size(), pz, DAT_MEM_PRIV_ALL_FLAG,
                        DAT_VA_TYPE_VA, made.lmr.out(), &made.lmr_context, &made.rmr_context, &length,
                        &address);
}

DAT_RETURN try_create_ep(const Bench& bench, DAT_PZ_HANDLE pz, Ep& ep) {
  return dat_ep_create(bench.ia(), pz, bench.transfers.get(), bench.transfers.get(), bench.connections.get(),
                       nullptr, ep.out());
}

void wait_in_vain(Bench& bench, DAT_TIMEOUT timeout) {
  const Psp psp = bench.listen();
  DAT_EVENT event{};
  DAT_COUNT more = 0;
  const Stopwatch watch;
  expect(dat_evd_wait(bench.requests.get(), timeout, 1, &event, &more), DAT_TIMEOUT_EXPIRED);
  // Some providers count in whole milliseconds.
  if (watch.microseconds() + 1000 < timeout) throw Error{"the wait ended early"};
}

void query_request(Bench& bench) {
  const Psp psp = bench.listen();
  const Ep ep = bench.create_ep();
  std::array<std::byte, 32> sent{};
  fill_pattern(sent, 0);
  start_connect(ep.get(), bench.adapter.attributes.ia_address_ptr, bench.qualifier, default_timeout, sent);
  const DAT_EVENT event = expect_event(bench.requests.get(), DAT_CONNECTION_REQUEST_EVENT);
  DAT_CR_HANDLE request = event.event_data.cr_arrival_event_data.cr_handle;
  compare("the private data", private_data_of(request, sent.size()), sent);
  check(dat_cr_reject(request, 0, nullptr), "dat_cr_reject");
  expect_event(bench.connections.get(), DAT_CONNECTION_EVENT_PEER_REJECTED);
}

struct Case {
  const char* description;
  void (*body)(Bench&);
};

constexpr Case adapter_cases[] = {
    {"the adapter opens and closes",
     [](Bench& bench) {
       Ia ia;
       expect(try_open(bench.name, ia), DAT_SUCCESS);
       expect(close_abruptly(ia.release()), DAT_SUCCESS);
     }},
    {"names that no adapter has do not open",
     [](Bench&) {
       Ia ia;
       for (const char* name : {"7", "q", "no-such-adapter"})
         expect(try_open(name, ia), DAT_PROVIDER_NOT_FOUND);
     }},
    {"a null adapter does not close", [](Bench&) { expect(close_abruptly(nullptr), DAT_INVALID_HANDLE); }},
    {"an adapter that still has an endpoint closes abruptly",
     [](Bench& bench) {
       Rig rig{bench.name};
       rig.create_ep().release();
       for (Evd* evd : {&rig.transfers, &rig.connections, &rig.requests}) evd->release();
       rig.adapter.pz.release();
       expect(close_abruptly(rig.adapter.ia.release()), DAT_SUCCESS);
     }},
};

constexpr Case endpoint_cases[] = {
    {"an endpoint is created and freed",
     [](Bench& bench) { expect(dat_ep_free(bench.create_ep().release()), DAT_SUCCESS); }},
    {"no endpoint is created in a freed zone",
     [](Bench& bench) {
       DAT_PZ_HANDLE freed = bench.create_pz().get();
       Ep ep;
       expect(try_create_ep(bench, freed, ep), DAT_INVALID_HANDLE);
     }},
    {"an endpoint with a posted receive is freed",
     [](Bench& bench) {
       const Buffer buffer{bench.adapter, page};
       Ep ep = bench.create_ep();
       DAT_LMR_TRIPLET segment = buffer.local();
       expect(dat_ep_post_recv(ep.get(), 1, &segment, cookie(0), DAT_COMPLETION_DEFAULT_FLAG), DAT_SUCCESS);
       expect(dat_ep_free(ep.release()), DAT_SUCCESS);
     }},
};

constexpr Case zone_cases[] = {
    {"a zone is created and freed",
     [](Bench& bench) { expect(dat_pz_free(bench.create_pz().release()), DAT_SUCCESS); }},
    {"a zone with an endpoint is not freed",
     [](Bench& bench) {
       const Ep ep = bench.create_ep();
       expect(dat_pz_free(bench.pz()), DAT_INVALID_STATE);
     }},
    {"a zone with registered memory is not freed",
     [](Bench& bench) {
       const Buffer buffer{bench.adapter, page};
       expect(dat_pz_free(bench.pz()), DAT_INVALID_STATE);
     }},
};

constexpr Case memory_cases[] = {
    {"memory is registered and freed",
     [](Bench& bench) {
       std::array<std::byte, page> memory{};
       expect(dat_lmr_free(Region{bench.adapter, memory}.lmr.release()), DAT_SUCCESS);
     }},
    {"freed memory is registered again",
     [](Bench& bench) {
       std::array<std::byte, page> memory{};
       for (int i = 0; i < 2; ++i) expect(try_register(bench, bench.pz(), memory), DAT_SUCCESS);
     }},
    {"no memory at all is not registered",
     [](Bench& bench) {
       // Providers differ in the code.
       if (try_register(bench, bench.pz(), {}) == DAT_SUCCESS) throw Error{"it was"};
     }},
    {"memory is not registered in a null zone",
     [](Bench& bench) {
       std::array<std::byte, page> memory{};
       expect(try_register(bench, DAT_HANDLE_NULL, memory), DAT_INVALID_HANDLE);
     }},
    {"a null region is not freed", [](Bench&) { expect(dat_lmr_free(DAT_HANDLE_NULL), DAT_INVALID_HANDLE); }},
};

constexpr Case connection_cases[] = {
    {"a wait for a request lasts its time", [](Bench& bench) { wait_in_vain(bench, 10'000); }},
    {"a wait of no time returns", [](Bench& bench) { wait_in_vain(bench, 0); }},
};

constexpr Case query_cases[] = {
    {"dat_ia_query describes the adapter",
     [](Bench& bench) {
       DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
       DAT_IA_ATTR got{};
       expect_values(dat_ia_query(bench.ia(), &async_evd, DAT_IA_FIELD_ALL, &got, 0, nullptr),
                     [&] { return async_evd == bench.adapter.async_evd && got.max_eps > 0; });
     }},
    {"dat_cno_query describes a notification object",
     [](Bench& bench) {
       DAT_CNO_PARAM got{};
       expect_values(dat_cno_query(bench.create_cno().get(), DAT_CNO_FIELD_ALL, &got),
                     [&] { return got.ia_handle != DAT_HANDLE_NULL; });
     }},
    {"dat_evd_query describes a dispatcher",
     [](Bench& bench) {
       DAT_EVD_PARAM got{};
       expect_values(dat_evd_query(bench.requests.get(), DAT_EVD_FIELD_ALL, &got),
                     [&] { return got.evd_flags == DAT_EVD_CR_FLAG && got.evd_qlen > 0; });
     }},
    {"dat_psp_query describes a public service point",
     [](Bench& bench) {
       DAT_PSP_PARAM got{};
       expect_values(dat_psp_query(bench.listen().get(), DAT_PSP_FIELD_ALL, &got), [&] {
         return got.conn_qual == bench.qualifier && got.evd_handle == bench.requests.get();
       });
     }},
    {"dat_rsp_query describes a reserved service point",
     [](Bench& bench) {
       const Ep ep = bench.create_ep();
       Rsp rsp;
       const DAT_CONN_QUAL used =
           on_free_qualifier(bench.qualifier, "dat_rsp_create", [&](DAT_CONN_QUAL port) {
             return dat_rsp_create(bench.ia(), port, ep.get(), bench.requests.get(), rsp.out());
           });
       DAT_RSP_PARAM got{};
       expect_values(dat_rsp_query(rsp.get(), DAT_RSP_FIELD_ALL, &got),
                     [&] { return got.conn_qual == used && got.ep_handle == ep.get(); });
     }},
    {"dat_cr_query describes a connection request", query_request},
    {"dat_ep_query describes an endpoint",
     [](Bench& bench) {
       DAT_EP_PARAM got{};
       expect_values(dat_ep_query(bench.create_ep().get(), DAT_EP_FIELD_ALL, &got),
                     [&] { return got.pz_handle == bench.pz() && got.ep_state == DAT_EP_STATE_UNCONNECTED; });
     }},
    {"dat_pz_query describes a zone",
     [](Bench& bench) {
       DAT_PZ_PARAM got{};
       expect_values(dat_pz_query(bench.pz(), DAT_PZ_FIELD_ALL, &got),
                     [&] { return got.ia_handle != DAT_HANDLE_NULL; });
     }},
    {"dat_lmr_query describes registered memory",
     [](Bench& bench) {
       std::array<std::byte, page> memory{};
       const Region region{bench.adapter, memory};
       DAT_LMR_PARAM got{};
       expect_values(dat_lmr_query(region.lmr.get(), DAT_LMR_FIELD_ALL, &got),
                     [&] { return got.length == page && got.lmr_context == region.lmr_context; });
     }},
    {"dat_rmr_query describes a window",
     [](Bench& bench) {
       Rmr rmr;
       check(dat_rmr_create(bench.pz(), rmr.out()), "dat_rmr_create");
       DAT_RMR_PARAM got{};
       expect_values(dat_rmr_query(rmr.get(), DAT_RMR_FIELD_PZ_HANDLE, &got),
                     [&] { return got.pz_handle == bench.pz(); });
     }},
    {"dat_ia_query refuses a null result",
     [](Bench& bench) {
       expect(dat_ia_query(bench.ia(), nullptr, DAT_IA_FIELD_ALL, nullptr, 0, nullptr),
              DAT_INVALID_PARAMETER);
     }},
    {"dat_ia_query refuses another kind of handle",
     [](Bench& bench) {
       DAT_IA_ATTR got{};
       expect(dat_ia_query(bench.requests.get(), nullptr, DAT_IA_FIELD_ALL, &got, 0, nullptr),
              DAT_INVALID_HANDLE);
     }},
    {"dat_cno_query refuses a null result",
     [](Bench& bench) {
       expect(dat_cno_query(bench.create_cno().get(), DAT_CNO_FIELD_ALL, nullptr), DAT_INVALID_PARAMETER);
     }},
    {"dat_cno_query refuses another kind of handle",
     [](Bench& bench) {
       DAT_CNO_PARAM got{};
       expect(dat_cno_query(bench.pz(), DAT_CNO_FIELD_ALL, &got), DAT_INVALID_HANDLE);
     }},
    {"dat_evd_query refuses a null result",
     [](Bench& bench) {
       expect(dat_evd_query(bench.requests.get(), DAT_EVD_FIELD_ALL, nullptr), DAT_INVALID_PARAMETER);
     }},
    {"dat_evd_query refuses another kind of handle",
     [](Bench& bench) {
       DAT_EVD_PARAM got{};
       expect(dat_evd_query(bench.pz(), DAT_EVD_FIELD_ALL, &got), DAT_INVALID_HANDLE);
     }},
    {"dat_psp_query refuses a null result",
     [](Bench& bench) {
       expect(dat_psp_query(bench.listen().get(), DAT_PSP_FIELD_ALL, nullptr), DAT_INVALID_PARAMETER);
     }},
    {"dat_psp_query refuses another kind of handle",
     [](Bench& bench) {
       DAT_PSP_PARAM got{};
       expect(dat_psp_query(bench.requests.get(), DAT_PSP_FIELD_ALL, &got), DAT_INVALID_HANDLE);
     }},
};

struct Group {
  std::string_view name;
  const char* title;
  std::span<const Case> cases;
};

constexpr std::array<Group, 6> groups{{
    {"hwconn", "Hardware connection", adapter_cases},
    {"endpoint", "EndPoint management", endpoint_cases},
    {"pz", "Protection Zone management", zone_cases},
    {"mem", "Memory register/deregister", memory_cases},
    {"connmgt", "Connect Management (Server side)", connection_cases},
    {"queryinfo", "Queryinfo", query_cases},
}};

const Group& find_group(const std::string& name) {
  std::vector<std::string_view> names(groups.size());
  std::ranges::transform(groups, names.begin(), &Group::name);
  return groups.at(parse_choice(name, names));
}

std::vector<bool> choose_cases(const Group& group, const std::vector<std::string>& names) {
  constexpr std::string_view prefix = "case";
  std::vector<bool> chosen(group.cases.size(), names.empty());
  for (const std::string& name : names) {
    if (!name.starts_with(prefix)) throw UsageError{"'" + name + "' is not of the form caseN"};
    chosen[parse_number(name.substr(prefix.size()), 0, chosen.size() - 1)] = true;
  }
  return chosen;
}

bool passes(const Case& test, const Settings& settings) {
  try {
    Bench bench{settings};
    test.body(bench);
    bench.close();
    return true;
  } catch (const Error& error) {
    std::puts(error.what());
    return false;
  }
}

}  // namespace

void run(const Features& test, const Settings& settings) {
  const Group& group = find_group(test.group);
  const std::vector<bool> chosen = choose_cases(group, test.cases);
  const std::string rule(69, '*');
  unsigned failures = 0;
  for (size_t i = 0; i < chosen.size(); ++i) {
    if (!chosen[i]) continue;
    std::printf("%s\nFunction feature: %-36s case: %zu\nDescription: %s\n", rule.c_str(), group.title, i,
                group.cases[i].description);
    const bool passed = passes(group.cases[i], settings);
    std::printf("Result: %s\n%s\n", passed ? "PASS" : "FAIL", rule.c_str());
    if (!passed) ++failures;
  }
  if (failures != 0) throw Error{format("failed cases: %u", failures)};
}

}  // namespace dapple::tool::dapltest
