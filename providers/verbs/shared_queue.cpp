#include "providers/verbs/shared_queue.h"

#include <algorithm>
#include <mutex>

#include "providers/verbs/work_id.h"

namespace dapple::verbs {

uint32_t shared_capacity(const Port& port) noexcept {
  return static_cast<uint32_t>(std::min(port.limits.max_srq_wr, port.limits.max_cqe));
}

SharedReceives::SharedReceives(const Domain& domain, uint32_t depth, uint32_t max_segments)
    : domain_{domain},
      port_{domain.port()},
      capacity_{std::clamp(depth, 1U, shared_capacity(port_))},
      depth_{depth} {
  ibv_srq_init_attr attributes{
      .srq_context = this,
      .attr = {.max_wr = capacity_, .max_sge = std::max(max_segments, 1U), .srq_limit = 0}};
  srq_ = own(ibv_create_srq(domain.pd(), &attributes), "ibv_create_srq", DAT_RESOURCE_SRQ);
  loopback_.emplace(port_, domain.pd(), srq());
}

bool SharedReceives::offer(const Work& receive, uint32_t token) noexcept {
  if (in_device_.load(std::memory_order_relaxed) >= capacity_.load(std::memory_order_acquire)) return false;
  const DeviceWork adapted = domain_.adapt(receive);
  ibv_recv_wr request{.wr_id = WorkId::make(WorkId::shared_receive, 0, token),
                      .next = nullptr,
                      .sg_list = scatter_list(adapted.work),
                      .num_sge = adapted.work.segment_count};
  ibv_recv_wr* refused = nullptr;
  in_device_.fetch_add(1, std::memory_order_relaxed);
  if (ibv_post_srq_recv(srq(), &request, &refused) != 0) {
    taken();
    return false;
  }
  ++offers_;  // Ordered before the look at whether a local link is starved.
  return true;
}

std::optional<uint32_t> SharedReceives::lend() noexcept {
  const uint64_t offers = offers_.load();
  if (offers == offers_when_empty_ || in_device_ == 0) return std::nullopt;
  const Loopback::Result result = loopback_->take_receive();
  if (result.status == IBV_WC_RNR_RETRY_EXC_ERR) offers_when_empty_ = offers;
  if (!result.receive) return std::nullopt;
  taken();
  return WorkId{*result.receive}.number();
}

void SharedReceives::grow(uint32_t depth) noexcept {
  depth_ = depth;
  const uint32_t wanted = std::min(depth, shared_capacity(port_));
  if (!port_.hca.resizes_srq || wanted <= capacity_) return;
  for (Member& member : members_) {
    if (member.reserved >= wanted) continue;
    const std::lock_guard lock{member.source->lock()};
    if (!member.source->reserve_more(*member.queue, wanted - member.reserved)) return;
    member.reserved = wanted;
  }
  ibv_srq_attr attributes{.max_wr = wanted, .max_sge = 0, .srq_limit = 0};
  if (ibv_modify_srq(srq(), &attributes, IBV_SRQ_MAX_WR) == 0)
    capacity_.store(wanted, std::memory_order_release);
}

bool SharedReceives::arm_limit(uint32_t limit) noexcept {
  limit_reached_ = false;
  // The device cannot count buffers that the core is holding back.
  if (!port_.hca.srq_limit || depth_ > capacity_) return false;
  ibv_srq_attr attributes{.max_wr = 0, .max_sge = 0, .srq_limit = limit};
  return ibv_modify_srq(srq(), &attributes, IBV_SRQ_LIMIT) == 0;
}

CompletionSource::Queue& SharedReceives::join(CompletionSource& source) {
  auto member = std::ranges::find(members_, &source, &Member::source);
  if (member == members_.end()) {
    std::list<Member> added{{.source = &source, .queue = nullptr, .reserved = capacity_, .links = 0}};
    member = added.begin();
    member->queue = &source.reserve(member->reserved);
    members_.splice(members_.end(), added);
  }
  ++member->links;
  return *member->queue;
}

void SharedReceives::leave(CompletionSource& source) noexcept {
  const auto member = std::ranges::find(members_, &source, &Member::source);
  if (--member->links != 0) return;
  CompletionSource::release(*member->queue, member->reserved);
  members_.erase(member);
}

}  // namespace dapple::verbs
