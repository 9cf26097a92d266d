// Ownership of what libibverbs and librdmacm hand out.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <memory>

#include "base/failure.h"
#include "base/fd.h"

namespace dapple::verbs {

struct Release {
  void operator()(ibv_device** list) const noexcept { ibv_free_device_list(list); }
  void operator()(ibv_pd* pd) const noexcept { ibv_dealloc_pd(pd); }
  void operator()(ibv_mr* mr) const noexcept { ibv_dereg_mr(mr); }
  void operator()(ibv_mw* mw) const noexcept { ibv_dealloc_mw(mw); }
  void operator()(ibv_cq* cq) const noexcept { ibv_destroy_cq(cq); }
  void operator()(ibv_qp* qp) const noexcept { ibv_destroy_qp(qp); }
  void operator()(ibv_srq* srq) const noexcept { ibv_destroy_srq(srq); }
  void operator()(ibv_ah* ah) const noexcept { ibv_destroy_ah(ah); }
  void operator()(rdma_cm_id* id) const noexcept { rdma_destroy_id(id); }

  void operator()(ibv_context* context) const noexcept {
    close_in_forked_child(context->cmd_fd, false);
    close_in_forked_child(context->async_fd, false);
    ibv_close_device(context);
  }
  void operator()(ibv_comp_channel* channel) const noexcept {
    close_in_forked_child(channel->fd, false);
    ibv_destroy_comp_channel(channel);
  }
  void operator()(rdma_event_channel* channel) const noexcept {
    close_in_forked_child(channel->fd, false);
    rdma_destroy_event_channel(channel);
  }
};

template <class Object>
using Owned = std::unique_ptr<Object, Release>;

// For what a queue pair depends on, since one may outlive its link: see Remains.
template <class Object>
using Shared = std::shared_ptr<Object>;

// Takes what `call` returned, or throws if it failed.
template <class Object>
Owned<Object> own(Object* object, const char* call, DAT_RETURN_SUBTYPE resource) {
  if (object == nullptr) throw_exhausted(call, errno, resource);
  return Owned<Object>{object};
}

// For a library's event descriptor: reads never block, and a forked child does not keep it.
void adopt_event_descriptor(int fd);

}  // namespace dapple::verbs
