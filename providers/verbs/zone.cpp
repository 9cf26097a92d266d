#include "providers/verbs/zone.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>

#include "base/log.h"
#include "base/memory.h"
#include "dapl/grant.h"
#include "providers/verbs/shared_queue.h"

namespace dapple::verbs {
namespace {

Failure registration_failure(int cause, const Extent& extent) {
  const std::string what =
      "cannot register " + std::to_string(extent.length) + " bytes: " + errno_text(cause);
  if (cause == EFAULT || !is_mapped(extent.address, extent.length)) {
    return {error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3), Step::resource, what,
            "the memory must be mapped, and writable if it has a write right"};
  }
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  const DAT_RETURN code = out_of(DAT_RESOURCE_MEMORY_REGION);
  if (limit.rlim_cur == RLIM_INFINITY)
    return {code, Step::resource, what + "; there is no locked-memory limit"};
  return {code, Step::limit,
          what + "; the locked-memory limit is " + std::to_string(limit.rlim_cur) + " bytes",
          "raise it (ulimit -l, or memlock in /etc/security/limits.conf)"};
}

}  // namespace

unsigned remote_access(uint32_t rights) noexcept {
  unsigned access = 0;
  if ((rights & remote_read) != 0) access |= IBV_ACCESS_REMOTE_READ;
  if ((rights & remote_write) != 0) access |= IBV_ACCESS_REMOTE_WRITE;
  if ((rights & remote_atomic) != 0) access |= IBV_ACCESS_REMOTE_ATOMIC;
  return access;
}

MemoryRegion::MemoryRegion(Domain& domain, const Extent& extent)
    : domain_{domain}, mr_{domain.pin(extent)}, zero_based_{extent.zero_based} {
  if (zero_based_) domain.has_offsets_.store(true, std::memory_order_relaxed);
  if (!domain.port().quirks.vague_local_errors) return;
  const std::lock_guard lock{domain.extents_mutex_};
  domain.extents_.emplace(mr_->lkey, extent);
}

MemoryRegion::~MemoryRegion() {
  const std::lock_guard lock{domain_.extents_mutex_};
  domain_.extents_.erase(mr_->lkey);
}

Domain::Domain(const Port& port, bool relaxed_ordering)
    : port_{port},
      relaxed_ordering_{relaxed_ordering},
      pd_{own(ibv_alloc_pd(port.context.get()), "ibv_alloc_pd", DAT_RESOURCE_PROTECTION_DOMAIN)} {}

Owned<ibv_mr> Domain::pin(const Extent& extent) const {
  // The kernel wants the device's address of a byte at the same place in its page as the process's.
  if (extent.zero_based && extent.address % static_cast<uint64_t>(sysconf(_SC_PAGESIZE)) != 0) {
    throw Failure{bare(DAT_MODEL_NOT_SUPPORTED), Step::limit,
                  "a verbs device cannot number memory from zero unless it starts on a page boundary"};
  }
  unsigned access = remote_access(port_.hca.atomics ? extent.rights : extent.rights & ~remote_atomic);
  // Verbs grants no remote change without the local right.
  if ((extent.rights & (local_write | remote_write | remote_atomic)) != 0) access |= IBV_ACCESS_LOCAL_WRITE;
  if (port_.hca.windows) access |= IBV_ACCESS_MW_BIND;
  if (relaxed_ordering_) access |= IBV_ACCESS_RELAXED_ORDERING;

  Owned<ibv_mr> mr{ibv_reg_mr_iova2(pd(), at_address(extent.address), extent.length,
                                    extent.zero_based ? 0 : extent.address, access)};
  if (!mr) throw registration_failure(errno, extent);
  log(Level::debug, "registered %" PRIu64 " bytes as key %#x, with %s ordering", extent.length, mr->lkey,
      (access & IBV_ACCESS_RELAXED_ORDERING) != 0 ? "relaxed" : "strict");
  return mr;
}

std::unique_ptr<Region> Domain::register_memory(const Extent& extent) {
  return std::make_unique<MemoryRegion>(*this, extent);
}

bool Domain::covers(const Work& work) noexcept {
  const std::lock_guard lock{extents_mutex_};
  return std::ranges::all_of(work.segments(), [&](const Segment& segment) {
    const auto found = extents_.find(segment.lmr_context);
    return found != extents_.end() &&
           locate(found->second, segment.virtual_address, segment.segment_length, local_right(work.op));
  });
}

std::unique_ptr<Window> Domain::create_window(bool one_link) {
  return std::make_unique<MemoryWindow>(*this, one_link);
}

std::unique_ptr<SharedQueue> Domain::create_shared_queue(uint32_t depth, uint32_t max_segments) {
  return std::make_unique<SharedReceives>(port_, pd(), depth, max_segments);
}

}  // namespace dapple::verbs
