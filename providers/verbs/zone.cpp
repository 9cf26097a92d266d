#include "providers/verbs/zone.h"

#include <sys/resource.h>
#include <unistd.h>

#include <cinttypes>

#include "base/log.h"
#include "base/memory.h"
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
  auto region = std::make_unique<MemoryRegion>(pin(extent), extent.zero_based);
  if (extent.zero_based) has_offsets_.store(true, std::memory_order_relaxed);
  return region;
}

std::unique_ptr<Window> Domain::create_window(bool one_link) {
  return std::make_unique<MemoryWindow>(*this, one_link);
}

std::unique_ptr<SharedQueue> Domain::create_shared_queue(uint32_t depth, uint32_t max_segments) {
  return std::make_unique<SharedReceives>(port_, pd(), depth, max_segments);
}

}  // namespace dapple::verbs
