// Defines the functions that the transport uses, each as a jump to the library's.
#include "providers/verbs/rdma_core.h"

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <atomic>
#include <boost/preprocessor/repetition/enum.hpp>
#include <boost/preprocessor/repetition/enum_params.hpp>
#include <tuple>

#include "base/failure.h"
#include "providers/verbs/old_rdma_core.h"

#undef ibv_query_port
#undef ibv_reg_mr

// clang-format off
// Name, number of parameters, and what stands in if the library is too old to have it.
#define LIBIBVERBS_FUNCTIONS(F)                                 \
  F(_ibv_query_gid_table, 5, old_rdma_core::query_gid_table)    \
  F(ibv_ack_async_event, 1, nullptr)                            \
  F(ibv_ack_cq_events, 2, nullptr)                              \
  F(ibv_alloc_pd, 1, nullptr)                                   \
  F(ibv_close_device, 1, nullptr)                               \
  F(ibv_create_ah, 2, nullptr)                                  \
  F(ibv_create_comp_channel, 1, nullptr)                        \
  F(ibv_create_cq, 5, nullptr)                                  \
  F(ibv_create_qp, 2, nullptr)                                  \
  F(ibv_create_srq, 2, nullptr)                                 \
  F(ibv_dealloc_pd, 1, nullptr)                                 \
  F(ibv_dereg_mr, 1, nullptr)                                   \
  F(ibv_destroy_ah, 1, nullptr)                                 \
  F(ibv_destroy_comp_channel, 1, nullptr)                       \
  F(ibv_destroy_cq, 1, nullptr)                                 \
  F(ibv_destroy_qp, 1, nullptr)                                 \
  F(ibv_destroy_srq, 1, nullptr)                                \
  F(ibv_event_type_str, 1, nullptr)                             \
  F(ibv_free_device_list, 1, nullptr)                           \
  F(ibv_get_async_event, 2, nullptr)                            \
  F(ibv_get_cq_event, 3, nullptr)                               \
  F(ibv_get_device_guid, 1, nullptr)                            \
  F(ibv_get_device_list, 1, nullptr)                            \
  F(ibv_get_device_name, 1, nullptr)                            \
  F(ibv_get_pkey_index, 3, old_rdma_core::get_pkey_index)       \
  F(ibv_modify_qp, 3, nullptr)                                  \
  F(ibv_modify_srq, 3, nullptr)                                 \
  F(ibv_open_device, 1, nullptr)                                \
  F(ibv_qp_to_qp_ex, 1, old_rdma_core::qp_to_qp_ex)             \
  F(ibv_query_device, 2, nullptr)                               \
  F(ibv_query_gid, 4, nullptr)                                  \
  F(ibv_query_pkey, 4, nullptr)                                 \
  F(ibv_query_port, 3, nullptr)                                 \
  F(ibv_query_qp, 4, nullptr)                                   \
  F(ibv_query_srq, 2, nullptr)                                  \
  F(ibv_reg_mr, 4, nullptr)                                     \
  F(ibv_reg_mr_iova2, 5, old_rdma_core::reg_mr_iova2)           \
  F(ibv_resize_cq, 2, nullptr)                                  \
  F(ibv_wc_status_str, 1, nullptr)

#define LIBRDMACM_FUNCTIONS(F)                                  \
  F(rdma_accept, 2, nullptr)                                    \
  F(rdma_ack_cm_event, 1, nullptr)                              \
  F(rdma_bind_addr, 2, nullptr)                                 \
  F(rdma_connect, 2, nullptr)                                   \
  F(rdma_create_event_channel, 0, nullptr)                      \
  F(rdma_create_id, 4, nullptr)                                 \
  F(rdma_destroy_event_channel, 1, nullptr)                     \
  F(rdma_destroy_id, 1, nullptr)                                \
  F(rdma_disconnect, 1, nullptr)                                \
  F(rdma_establish, 1, old_rdma_core::establish)                \
  F(rdma_event_str, 1, nullptr)                                 \
  F(rdma_get_cm_event, 2, nullptr)                              \
  F(rdma_get_src_port, 1, nullptr)                              \
  F(rdma_init_qp_attr, 3, old_rdma_core::init_qp_attr)          \
  F(rdma_listen, 2, nullptr)                                    \
  F(rdma_notify, 2, nullptr)                                    \
  F(rdma_reject, 3, nullptr)                                    \
  F(rdma_resolve_addr, 4, nullptr)                              \
  F(rdma_resolve_route, 2, nullptr)                             \
  F(rdma_set_option, 5, nullptr)
// clang-format on

namespace dapple::verbs {
namespace {

template <class Function>
struct Signature;
template <class Returned, class... Parameters>
struct Signature<Returned(Parameters...)> {
  using Result = Returned;
  template <size_t index>
  using Parameter = std::tuple_element_t<index, std::tuple<Parameters...>>;
};

// Threads that load at once store the same values, so there is no lock for a fork to strand.
constinit struct {
  std::atomic<bool> has_libibverbs;
  std::atomic<bool> has_librdmacm;
  // NOLINTBEGIN(bugprone-macro-parentheses,readability-identifier-naming)
#define POINTER(name, count, stand_in) std::atomic<decltype(&::name)> name;
  LIBIBVERBS_FUNCTIONS(POINTER)
  LIBRDMACM_FUNCTIONS(POINTER)
  // NOLINTEND(bugprone-macro-parentheses,readability-identifier-naming)
} loaded;

[[noreturn]] void throw_unusable(std::string reason, std::string remedy) {
  throw Failure{error(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED), Step::library, std::move(reason),
                std::move(remedy)};
}

// Never unloaded.
class Library {
 public:
  explicit Library(const char* name) : name_{name} {
    errno = 0;
    handle_ = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    const int cause = errno;
    const std::string reason = dlerror();  // NOLINT(concurrency-mt-unsafe): glibc keeps it per thread.
    if (cause == EMFILE || cause == ENFILE || cause == ENOMEM) throw_exhausted(reason, cause);
    throw_unusable(reason, "install rdma-core's libibverbs and librdmacm");
  }

  // The global scope comes first, as for a linked library, so that LD_PRELOAD works.
  template <class Function>
  Function find(const char* function, Function stand_in) const {
    void* found = dlsym(RTLD_DEFAULT, function);
    if (found == nullptr) found = dlsym(handle_, function);
    if (found != nullptr) return reinterpret_cast<Function>(found);
    if (stand_in == nullptr)
      throw_unusable(std::string{name_} + " has no " + function, "install a newer rdma-core");
    return stand_in;
  }

 private:
  const char* name_;
  void* handle_ = nullptr;
};

}  // namespace

#define FIND(name, count, stand_in) loaded.name = library.find<decltype(&::name)>(#name, stand_in);

void load_libibverbs() {
  if (loaded.has_libibverbs) return;
  const Library library{"libibverbs.so.1"};
  LIBIBVERBS_FUNCTIONS(FIND)
  loaded.has_libibverbs = true;
}

void load_librdmacm() {
  if (loaded.has_librdmacm) return;
  const Library library{"librdmacm.so.1"};
  LIBRDMACM_FUNCTIONS(FIND)
  loaded.has_librdmacm = true;
}

bool has_extended_posts() noexcept { return loaded.ibv_qp_to_qp_ex != old_rdma_core::qp_to_qp_ex; }

bool has_external_queue_pairs() noexcept { return loaded.rdma_establish != old_rdma_core::establish; }

#define PARAMETER(depth, index, name) Signature<decltype(::name)>::Parameter<index> argument##index
#define FORWARD(name, count, stand_in)                                                         \
  extern "C" Signature<decltype(::name)>::Result name(BOOST_PP_ENUM(count, PARAMETER, name)) { \
    return loaded.name.load()(BOOST_PP_ENUM_PARAMS(count, argument));                          \
  }
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
LIBIBVERBS_FUNCTIONS(FORWARD)
LIBRDMACM_FUNCTIONS(FORWARD)
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace dapple::verbs
