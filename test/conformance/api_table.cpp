#include "test/conformance/api_table.h"

#include <dat2/dat_registry.h>

namespace dapple::test {
namespace {

constexpr DAT_HANDLE_TYPE cno = DAT_HANDLE_TYPE_CNO;
constexpr DAT_HANDLE_TYPE cr = DAT_HANDLE_TYPE_CR;
constexpr DAT_HANDLE_TYPE csp = DAT_HANDLE_TYPE_CSP;
constexpr DAT_HANDLE_TYPE ep = DAT_HANDLE_TYPE_EP;
constexpr DAT_HANDLE_TYPE evd = DAT_HANDLE_TYPE_EVD;
constexpr DAT_HANDLE_TYPE ia = DAT_HANDLE_TYPE_IA;
constexpr DAT_HANDLE_TYPE lmr = DAT_HANDLE_TYPE_LMR;
constexpr DAT_HANDLE_TYPE psp = DAT_HANDLE_TYPE_PSP;
constexpr DAT_HANDLE_TYPE pz = DAT_HANDLE_TYPE_PZ;
constexpr DAT_HANDLE_TYPE rmr = DAT_HANDLE_TYPE_RMR;
constexpr DAT_HANDLE_TYPE rsp = DAT_HANDLE_TYPE_RSP;
constexpr DAT_HANDLE_TYPE srq = DAT_HANDLE_TYPE_SRQ;

constexpr bool or_null = true;
constexpr DAT_COMPLETION_FLAGS plain = DAT_COMPLETION_DEFAULT_FLAG;
constexpr DAT_TIMEOUT forever = DAT_TIMEOUT_INFINITE;
constexpr DAT_COMM tcp_stream{AF_INET, SOCK_STREAM, IPPROTO_TCP};
constexpr DAT_SRQ_ATTR srq_attributes{8, 1, DAT_SRQ_LW_DEFAULT};
constexpr DAT_EVENT software_event{DAT_SOFTWARE_EVENT, DAT_HANDLE_NULL, {}, {}};
constexpr DAT_PROVIDER_INFO extra_info{"api-table", 2, 0, DAT_TRUE};
const DAT_EP_ATTR ep_attributes = usual_attributes();

const DAT_PROVIDER* extra_provider() {
  static DAT_PROVIDER provider{};
  provider.device_name = extra_info.ia_name;
  provider.ia_open_func = [](auto...) -> DAT_RETURN { return DAT_INTERNAL_ERROR; };
  provider.ia_close_func = [](auto...) -> DAT_RETURN { return DAT_INTERNAL_ERROR; };
  return &provider;
}

Address with_port(Address address) {
  address.host.sin_port = htons(static_cast<uint16_t>(address.qualifier));
  return address;
}

std::optional<DAT_RETURN_SUBTYPE> subtype_for(DAT_HANDLE_TYPE type) {
  switch (type) {
    case cno: return DAT_INVALID_HANDLE_CNO;
    case cr: return DAT_INVALID_HANDLE_CR;
    case csp: return DAT_INVALID_HANDLE_CSP;
    case ep: return DAT_INVALID_HANDLE_EP;
    case ia: return DAT_INVALID_HANDLE_IA;
    case lmr: return DAT_INVALID_HANDLE_LMR;
    case psp: return DAT_INVALID_HANDLE_PSP;
    case pz: return DAT_INVALID_HANDLE_PZ;
    case rmr: return DAT_INVALID_HANDLE_RMR;
    case rsp: return DAT_INVALID_HANDLE_RSP;
    case srq: return DAT_INVALID_HANDLE_SRQ;
    default: return std::nullopt;
  }
}

}  // namespace

DAT_HANDLE make_object(Side& side, DAT_HANDLE_TYPE type) {
  switch (type) {
    case cno: return side.cno();
    case cr: {
      const Listener listener = side.listen();
      ok(side.endpoint().connect(listener.address));
      return listener.next_request();
    }
    case csp: {
      DAT_COMM comm = tcp_stream;
      DAT_CSP_HANDLE made = DAT_HANDLE_NULL;
      ok(dat_csp_create(side.ia, &comm, with_port(side.unused_address()).pointer(), side.evd(DAT_EVD_CR_FLAG),
                        &made));
      return made;
    }
    case ep: return side.endpoint().handle;
    case evd: return side.evd(DAT_EVD_DEFAULT_FLAG | DAT_EVD_SOFTWARE_FLAG);
    case lmr: return side.buffer(64).lmr;
    case psp: return side.listen().handle;
    case pz: return side.zone();
    case rmr: return side.rmr();
    case rsp: return side.reserve(side.endpoint().handle).handle;
    case srq: return side.srq(8);
    default: return side.ia;
  }
}

DAT_RETURN free_object(DAT_HANDLE object, DAT_HANDLE_TYPE type) {
  switch (type) {
    case cno: return dat_cno_free(object);
    case cr: return dat_cr_reject(object, 0, nullptr);
    case csp: return dat_csp_free(object);
    case ep: return dat_ep_free(object);
    case evd: return dat_evd_free(object);
    case lmr: return dat_lmr_free(object);
    case psp: return dat_psp_free(object);
    case pz: return dat_pz_free(object);
    case rmr: return dat_rmr_free(object);
    case rsp: return dat_rsp_free(object);
    case srq: return dat_srq_free(object);
    default: return dat_ia_close(object, DAT_CLOSE_ABRUPT_FLAG);
  }
}

// A friend of Call. The preparations come first, and then the functions.
struct ApiTable {
  static char* name() { return const_cast<char*>(adapter_name()); }

  static DAT_HANDLE evd_with_an_event(Call& c) {
    DAT_EVD_HANDLE made = c.side_.evd(DAT_EVD_SOFTWARE_FLAG, 8, c.object(cno));
    ok(dat_evd_post_se(made, &software_event));
    return made;
  }
  static DAT_HANDLE triggered_cno(Call& c) {
    evd_with_an_event(c);
    return c.object(cno);
  }
  static DAT_HANDLE spare_adapter(Call& c) {
    DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
    ok(dat_ia_open(name(), 8, &async, &c.opened_));
    return c.opened_;
  }
  static DAT_HANDLE spare_query(Call& c) {
    DAT_IA_ATTR limits{};
    ok(dat_ib_open_query(name(), &c.opened_, DAT_IA_FIELD_ALL, &limits, 0, nullptr));
    return c.opened_;
  }
  static DAT_HANDLE spare_connection(Call& c) {
    const Endpoint active = c.side_.endpoint();
    connect(active, c.side_.listen(), c.side_.endpoint());
    return active.handle;
  }
  static DAT_HANDLE listening(Call& c) {
    c.address_ = with_port(c.side_.listen().address);
    DAT_EP_PARAM parameters{};
    parameters.comm = tcp_stream;
    ok(dat_ep_modify(c.object(ep), DAT_EP_FIELD_COMM, &parameters));
    return c.object(ep);
  }
  static DAT_HANDLE unused_address(Call& c) {
    c.address_ = with_port(c.side_.unused_address());
    return DAT_HANDLE_NULL;
  }
  static DAT_HANDLE bound_window(Call& c) {
    c.window_ = c.pair_.server.bind(c.object(rmr), c.buffer_, remote_rights, 0);
    return DAT_HANDLE_NULL;
  }
  static DAT_HANDLE registered_provider(Call& /*c*/) {
    ok(dat_registry_add_provider(extra_provider(), &extra_info));
    return DAT_HANDLE_NULL;
  }

  static std::span<const Function> functions();
};

std::span<const Function> ApiTable::functions() {
  static constexpr Function table[]{
      {"dat_ia_openv",
       [](Call& c) { return dat_ia_open(c.in(name()), 8, c.out<DAT_EVD_HANDLE>(), c.in(&c.opened_)); }},
      {"dat_ia_query",
       [](Call& c) {
         return dat_ia_query(c.ia(), nullptr, DAT_IA_FIELD_ALL, c.out<DAT_IA_ATTR>(), DAT_PROVIDER_FIELD_ALL,
                             c.out<DAT_PROVIDER_ATTR>());
       }},
      {"dat_ia_close",
       [](Call& c) { return dat_ia_close(c.given(c.prepared(spare_adapter), ia), DAT_CLOSE_ABRUPT_FLAG); }},
      {"dat_set_consumer_context", [](Call& c) { return dat_set_consumer_context(c.anything(), cookie(1)); }},
      {"dat_get_consumer_context",
       [](Call& c) { return dat_get_consumer_context(c.anything(), c.out<DAT_CONTEXT>()); }},
      {"dat_get_handle_type",
       [](Call& c) { return dat_get_handle_type(c.anything(), c.out<DAT_HANDLE_TYPE>()); }},

      {"dat_pz_create", [](Call& c) { return dat_pz_create(c.ia(), c.out<DAT_HANDLE>()); }},
      {"dat_pz_query", [](Call& c) { return dat_pz_query(c.pz(), DAT_PZ_FIELD_ALL, c.out<DAT_PZ_PARAM>()); }},
      {"dat_pz_free", [](Call& c) { return dat_pz_free(c.own(pz)); }},

      {"dat_cno_create", [](Call& c) { return dat_cno_create(c.ia(), {}, c.out<DAT_HANDLE>()); }},
      {"dat_cno_fd_create",
       [](Call& c) { return dat_cno_fd_create(c.ia(), c.out<DAT_FD>(), c.out<DAT_HANDLE>()); }},
      {"dat_cno_modify_agent", [](Call& c) { return dat_cno_modify_agent(c.own(cno), {}); }},
      {"dat_cno_query",
       [](Call& c) { return dat_cno_query(c.own(cno), DAT_CNO_FIELD_ALL, c.out<DAT_CNO_PARAM>()); }},
      {"dat_cno_wait",
       [](Call& c) { return dat_cno_wait(c.given(c.prepared(triggered_cno), cno), 0, c.out<DAT_HANDLE>()); }},
      {"dat_cno_trigger",
       [](Call& c) { return dat_cno_trigger(c.given(c.prepared(triggered_cno), cno), c.out<DAT_HANDLE>()); }},
      {"dat_cno_free", [](Call& c) { return dat_cno_free(c.own(cno)); }},

      {"dat_evd_create",
       [](Call& c) {
         return dat_evd_create(c.ia(), 8, c.own(cno, or_null), DAT_EVD_DTO_FLAG, c.out<DAT_HANDLE>());
       }},
      {"dat_evd_query",
       [](Call& c) { return dat_evd_query(c.own(evd), DAT_EVD_FIELD_ALL, c.out<DAT_EVD_PARAM>()); }},
      {"dat_evd_modify_cno", [](Call& c) { return dat_evd_modify_cno(c.own(evd), c.own(cno, or_null)); }},
      {"dat_evd_enable", [](Call& c) { return dat_evd_enable(c.own(evd)); }},
      {"dat_evd_disable", [](Call& c) { return dat_evd_disable(c.own(evd)); }},
      {"dat_evd_set_unwaitable", [](Call& c) { return dat_evd_set_unwaitable(c.own(evd)); }},
      {"dat_evd_clear_unwaitable", [](Call& c) { return dat_evd_clear_unwaitable(c.own(evd)); }},
      {"dat_evd_resize", [](Call& c) { return dat_evd_resize(c.own(evd), 2000); }},
      {"dat_evd_post_se", [](Call& c) { return dat_evd_post_se(c.own(evd), c.in(&software_event)); }},
      {"dat_evd_dequeue",
       [](Call& c) {
         return dat_evd_dequeue(c.given(c.prepared(evd_with_an_event), evd), c.out<DAT_EVENT>());
       }},
      {"dat_evd_wait",
       [](Call& c) {
         return dat_evd_wait(c.given(c.prepared(evd_with_an_event), evd), 0, 1, c.out<DAT_EVENT>(),
                             c.out<DAT_COUNT>());
       }},
      {"dat_evd_free", [](Call& c) { return dat_evd_free(c.own(evd)); }},

      {"dat_ep_create",
       [](Call& c) {
         return dat_ep_create(c.ia(), c.pz(or_null), c.evd_as(DAT_INVALID_HANDLE_EVD_RECV),
                              c.evd_as(DAT_INVALID_HANDLE_EVD_REQUEST), c.evd_as(DAT_INVALID_HANDLE_EVD_CONN),
                              nullptr, c.out<DAT_HANDLE>());
       }},
      {"dat_ep_create_with_srq",
       [](Call& c) {
         return dat_ep_create_with_srq(c.ia(), c.pz(or_null), c.evd_as(DAT_INVALID_HANDLE_EVD_RECV),
                                       c.evd_as(DAT_INVALID_HANDLE_EVD_REQUEST),
                                       c.evd_as(DAT_INVALID_HANDLE_EVD_CONN), c.own(srq),
                                       c.in(&ep_attributes), c.out<DAT_HANDLE>());
       }},
      {"dat_ep_query",
       [](Call& c) { return dat_ep_query(c.own(ep), DAT_EP_FIELD_ALL, c.out<DAT_EP_PARAM>()); }},
      {"dat_ep_get_status", [](Call& c) { return dat_ep_get_status(c.own(ep), nullptr, nullptr, nullptr); }},
      {"dat_ep_recv_query", [](Call& c) { return dat_ep_recv_query(c.own(ep), nullptr, nullptr); }},
      {"dat_ep_set_watermark", [](Call& c) { return dat_ep_set_watermark(c.own(ep), 4, 8); }},
      {"dat_ep_modify",
       [](Call& c) {
         DAT_EP_PARAM change{};
         change.pz_handle = c.pz(or_null);
         change.recv_evd_handle = c.evd_as(DAT_INVALID_HANDLE_EVD_RECV);
         change.request_evd_handle = c.evd_as(DAT_INVALID_HANDLE_EVD_REQUEST);
         change.connect_evd_handle = c.evd_as(DAT_INVALID_HANDLE_EVD_CONN);
         change.ep_attr.max_recv_dtos = 500;
         return dat_ep_modify(c.own(ep),
                              DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_RECV_EVD_HANDLE |
                                  DAT_EP_FIELD_REQUEST_EVD_HANDLE | DAT_EP_FIELD_CONNECT_EVD_HANDLE |
                                  DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS,
                              c.in(&change));
       }},
      {"dat_ep_connect",
       [](Call& c) {
         DAT_HANDLE endpoint = c.given(c.prepared(listening), ep);
         return dat_ep_connect(endpoint, c.in(c.address_.pointer()), c.address_.qualifier, forever, 0,
                               nullptr, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
       }},
      {"dat_ep_dup_connect",
       [](Call& c) {
         return dat_ep_dup_connect(c.own(ep), c.given(c.prepared(spare_connection), ep), forever, 0, nullptr,
                                   DAT_QOS_BEST_EFFORT);
       }},
      {"dat_ep_common_connect",
       [](Call& c) {
         return dat_ep_common_connect(c.given(c.prepared(listening), ep), c.in(c.address_.pointer()), forever,
                                      0, nullptr);
       }},
      {"dat_ep_disconnect",
       [](Call& c) {
         return dat_ep_disconnect(c.given(c.prepared(spare_connection), ep), DAT_CLOSE_GRACEFUL_FLAG);
       }},
      {"dat_ep_reset", [](Call& c) { return dat_ep_reset(c.own(ep)); }},
      {"dat_ep_free", [](Call& c) { return dat_ep_free(c.given(c.prepared(spare_connection), ep)); }},

      {"dat_ep_post_recv",
       [](Call& c) { return dat_ep_post_recv(c.connected(), 1, c.in(&c.local_), {}, plain); }},
      {"dat_ep_post_send",
       [](Call& c) { return dat_ep_post_send(c.connected(), 1, c.in(&c.local_), {}, plain); }},
      {"dat_ep_post_send_with_invalidate",
       [](Call& c) {
         return dat_ep_post_send_with_invalidate(c.connected(), 1, c.in(&c.local_), {}, plain, DAT_FALSE, 0);
       }},
      {"dat_ep_post_rdma_write",
       [](Call& c) {
         return dat_ep_post_rdma_write(c.connected(), 1, c.in(&c.local_), {}, c.in(&c.remote_), plain);
       }},
      {"dat_ep_post_rdma_read",
       [](Call& c) {
         return dat_ep_post_rdma_read(c.connected(), 1, c.in(&c.local_), {}, c.in(&c.remote_), plain);
       }},
      {"dat_ep_post_rdma_read_to_rmr",
       [](Call& c) {
         c.prepared(bound_window);
         return dat_ep_post_rdma_read_to_rmr(c.connected(), c.in(&c.window_), {}, c.in(&c.remote_), plain);
       }},

      {"dat_lmr_create",
       [](Call& c) {
         return dat_lmr_create(c.ia(), DAT_MEM_TYPE_LMR, {.for_lmr_handle = c.own(lmr)}, 64, c.pz(),
                               DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, c.out<DAT_HANDLE>(), nullptr, nullptr,
                               nullptr, nullptr);
       }},
      {"dat_lmr_query",
       [](Call& c) { return dat_lmr_query(c.own(lmr), DAT_LMR_FIELD_ALL, c.out<DAT_LMR_PARAM>()); }},
      {"dat_lmr_sync_rdma_read", [](Call& c) { return dat_lmr_sync_rdma_read(c.ia(), c.in(&c.local_), 1); }},
      {"dat_lmr_sync_rdma_write",
       [](Call& c) { return dat_lmr_sync_rdma_write(c.ia(), c.in(&c.local_), 1); }},
      {"dat_lmr_free", [](Call& c) { return dat_lmr_free(c.own(lmr)); }},

      {"dat_rmr_create", [](Call& c) { return dat_rmr_create(c.pz(), c.out<DAT_HANDLE>()); }},
      {"dat_rmr_create_for_ep", [](Call& c) { return dat_rmr_create_for_ep(c.pz(), c.out<DAT_HANDLE>()); }},
      {"dat_rmr_query",
       [](Call& c) { return dat_rmr_query(c.own(rmr), DAT_RMR_FIELD_ALL, c.out<DAT_RMR_PARAM>()); }},
      {"dat_rmr_bind",
       [](Call& c) {
         return dat_rmr_bind(c.own(rmr), c.given(c.buffer_.lmr, lmr), c.in(&c.local_),
                             DAT_MEM_PRIV_REMOTE_READ_FLAG, DAT_VA_TYPE_VA, c.connected(), {}, plain,
                             c.out<DAT_RMR_CONTEXT>());
       }},
      {"dat_rmr_free", [](Call& c) { return dat_rmr_free(c.own(rmr)); }},

      {"dat_srq_create",
       [](Call& c) { return dat_srq_create(c.ia(), c.pz(), c.in(&srq_attributes), c.out<DAT_HANDLE>()); }},
      {"dat_srq_query",
       [](Call& c) { return dat_srq_query(c.own(srq), DAT_SRQ_FIELD_ALL, c.out<DAT_SRQ_PARAM>()); }},
      {"dat_srq_post_recv", [](Call& c) { return dat_srq_post_recv(c.own(srq), 1, c.in(&c.local_), {}); }},
      {"dat_srq_resize", [](Call& c) { return dat_srq_resize(c.own(srq), 500); }},
      {"dat_srq_set_lw", [](Call& c) { return dat_srq_set_lw(c.own(srq), 1); }},
      {"dat_srq_free", [](Call& c) { return dat_srq_free(c.own(srq)); }},

      {"dat_psp_create",
       [](Call& c) {
         c.prepared(unused_address);
         return dat_psp_create(c.ia(), c.address_.qualifier, c.evd_as(DAT_INVALID_HANDLE_EVD_CR),
                               DAT_PSP_CONSUMER_FLAG, c.out<DAT_HANDLE>());
       }},
      {"dat_psp_create_any",
       [](Call& c) {
         return dat_psp_create_any(c.ia(), c.out<DAT_CONN_QUAL>(), c.evd_as(DAT_INVALID_HANDLE_EVD_CR),
                                   DAT_PSP_CONSUMER_FLAG, c.out<DAT_HANDLE>());
       }},
      {"dat_psp_query",
       [](Call& c) { return dat_psp_query(c.own(psp), DAT_PSP_FIELD_ALL, c.out<DAT_PSP_PARAM>()); }},
      {"dat_psp_free", [](Call& c) { return dat_psp_free(c.own(psp)); }},
      {"dat_rsp_create",
       [](Call& c) {
         c.prepared(unused_address);
         return dat_rsp_create(c.ia(), c.address_.qualifier, c.own(ep, or_null),
                               c.evd_as(DAT_INVALID_HANDLE_EVD_CR), c.out<DAT_HANDLE>());
       }},
      {"dat_rsp_query",
       [](Call& c) { return dat_rsp_query(c.own(rsp), DAT_RSP_FIELD_ALL, c.out<DAT_RSP_PARAM>()); }},
      {"dat_rsp_free", [](Call& c) { return dat_rsp_free(c.own(rsp)); }},
      {"dat_csp_create",
       [](Call& c) {
         c.prepared(unused_address);
         return dat_csp_create(c.ia(), c.in(&tcp_stream), c.in(c.address_.pointer()),
                               c.evd_as(DAT_INVALID_HANDLE_EVD_CR), c.out<DAT_HANDLE>());
       }},
      {"dat_csp_query",
       [](Call& c) { return dat_csp_query(c.own(csp), DAT_CSP_FIELD_ALL, c.out<DAT_CSP_PARAM>()); }},
      {"dat_csp_free", [](Call& c) { return dat_csp_free(c.own(csp)); }},

      {"dat_cr_query",
       [](Call& c) { return dat_cr_query(c.own(cr), DAT_CR_FIELD_ALL, c.out<DAT_CR_PARAM>()); }},
      {"dat_cr_accept", [](Call& c) { return dat_cr_accept(c.own(cr), c.own(ep), 0, nullptr); }},
      {"dat_cr_reject", [](Call& c) { return dat_cr_reject(c.own(cr), 0, nullptr); }},
      {"dat_cr_handoff",
       [](Call& c) {
         c.prepared(listening);
         return dat_cr_handoff(c.own(cr), c.address_.qualifier);
       }},

      {"dat_extension_op",
       [](Call& c) {
         return dat_extension_op(c.handle(c.side_.ia, {}), DAT_IB_QUERY_COUNTERS_OP, 0, c.out<DAT_UINT64>(),
                                 0);
       }},
      {"dat_ib_post_fetch_and_add",
       [](Call& c) {
         return dat_ib_post_fetch_and_add(c.handle(c.pair_.server.handle, {ep, {}}), 1, c.in(&c.local_),
                                          cookie(0), c.in(&c.remote_), plain);
       }},
      {"dat_ib_post_cmp_and_swap",
       [](Call& c) {
         return dat_ib_post_cmp_and_swap(c.handle(c.pair_.server.handle, {ep, {}}), 0, 1, c.in(&c.local_),
                                         cookie(0), c.in(&c.remote_), plain);
       }},
      {"dat_ib_post_rdma_write_immed",
       [](Call& c) {
         return dat_ib_post_rdma_write_immed(c.handle(c.pair_.server.handle, {ep, {}}), 1, c.in(&c.local_),
                                             cookie(0), c.in(&c.remote_), 1, plain);
       }},
      {"dat_ib_query_counters",
       [](Call& c) { return dat_ib_query_counters(c.anything(), 0, c.out<DAT_UINT64>(), 0); }},
      // The object is an unused EVD, and among all counters those at zero are not printed.
      {"dat_ib_print_counters",
       [](Call& c) { return dat_ib_print_counters(c.anything(), DCNT_EVD_ALL_COUNTERS, 0); }},
      {"dat_ib_start_counter", [](Call& c) { return dat_ib_start_counter(c.ia(), DCNT_IA_CM); }},
      {"dat_ib_stop_counter", [](Call& c) { return dat_ib_stop_counter(c.ia(), DCNT_IA_LNK); }},
      {"dat_ib_open_query",
       [](Call& c) {
         return dat_ib_open_query(c.in(name()), c.in(&c.opened_), DAT_IA_FIELD_ALL, c.out<DAT_IA_ATTR>(), 0,
                                  nullptr);
       }},
      {"dat_ib_close_query",
       [](Call& c) { return dat_ib_close_query(c.handle(c.prepared(spare_query), {})); }},

      {"dat_registry_list_providers",
       [](Call& c) {
         DAT_PROVIDER_INFO entry{};
         DAT_PROVIDER_INFO* list = &entry;
         return dat_registry_list_providers(1, c.out<DAT_COUNT>(), c.in(&list));
       }},
      {"dat_registry_providers_related",
       [](Call& c) {
         return dat_registry_providers_related(c.in(name()), c.in(name()), c.out<DAT_HA_RELATIONSHIP>());
       }},
      {"dat_registry_add_provider",
       [](Call& c) { return dat_registry_add_provider(c.in(extra_provider()), c.in(&extra_info)); }},
      {"dat_registry_remove_provider",
       [](Call& c) {
         c.prepared(registered_provider);
         return dat_registry_remove_provider(c.in(extra_provider()), c.in(&extra_info));
       }},
      {"dat_strerror", [](Call& c) { return dat_strerror(DAT_SUCCESS, c.out<const char*>(), nullptr); }},
  };
  return table;
}

std::span<const Function> api_functions() { return ApiTable::functions(); }

// The rehearsal makes the objects and counts the arguments. It passes nothing valid, so it has no effect.
Call::Call(const Function& function, Pair& pair)
    : function_{function},
      pair_{pair},
      side_{pair.server_side},
      buffer_{side_.buffer(8)},
      local_{buffer_.local()},
      remote_{pair.client_side.buffer(8).remote()},
      rehearsing_{true} {
  require(run() != DAT_SUCCESS, "a call without any valid argument fails");
  pointers_ = next_pointer_;
  rehearsing_ = false;
}

Call::~Call() {
  if (opened_ != DAT_HANDLE_NULL && dat_ib_close_query(opened_) != DAT_SUCCESS) {
    dat_ia_close(opened_, DAT_CLOSE_ABRUPT_FLAG);
  }
  dat_registry_remove_provider(extra_provider(), &extra_info);
}

DAT_RETURN Call::run() {
  next_handle_ = next_pointer_ = 0;
  outputs_ = {};
  const DAT_RETURN code = function_.body(*this);
  spoilt_handle_ = spoilt_pointer_ = std::nullopt;
  return code;
}

DAT_RETURN Call::run_with_handle(size_t index, DAT_HANDLE replacement) {
  spoilt_handle_ = index;
  replacement_ = replacement;
  return run();
}

DAT_RETURN Call::run_with_null_pointer(size_t index) {
  spoilt_pointer_ = index;
  return run();
}

bool Call::wrote_outputs() const { return outputs_ != decltype(outputs_){}; }

DAT_HANDLE Call::handle(DAT_HANDLE valid, const HandleArgument& argument) {
  if (rehearsing_) {
    handles_.push_back(argument);
    return DAT_HANDLE_NULL;
  }
  return spoilt_handle_ == next_handle_++ ? replacement_ : valid;
}

void* Call::pointer(const void* valid) {
  const bool spoilt = spoilt_pointer_ == next_pointer_++;
  return spoilt || rehearsing_ ? nullptr : const_cast<void*>(valid);
}

DAT_HANDLE Call::own(DAT_HANDLE_TYPE type, bool may_be_null) {
  return given(object(type), type, may_be_null);
}

DAT_HANDLE Call::given(DAT_HANDLE valid, DAT_HANDLE_TYPE type, bool may_be_null) {
  return handle(valid, {type, subtype_for(type), may_be_null});
}

DAT_HANDLE Call::evd_as(DAT_RETURN_SUBTYPE role) {
  return handle(object(evd), {evd, role, role != DAT_INVALID_HANDLE_EVD_CR});
}

DAT_HANDLE Call::anything() { return handle(object(evd), {}); }

DAT_HANDLE Call::object(DAT_HANDLE_TYPE type) {
  DAT_HANDLE& made = objects_.at(type);
  if (made == DAT_HANDLE_NULL) made = make_object(side_, type);
  return made;
}

DAT_HANDLE Call::prepared(DAT_HANDLE (*prepare)(Call& call)) {
  if (!prepared_) prepared_ = prepare(*this);
  return *prepared_;
}

}  // namespace dapple::test
