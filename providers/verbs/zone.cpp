#include "providers/verbs/zone.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>

#include "base/log.h"
#include "base/memory.h"
#include "providers/verbs/shared_queue.h"
#include "providers/verbs/window.h"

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

Domain::Domain(const Port& port, KeyTable& keys, bool relaxed_ordering)
    : port_{port},
      keys_{keys},
      relaxed_ordering_{relaxed_ordering},
      pd_{own(ibv_alloc_pd(port.context.get()), "ibv_alloc_pd", DAT_RESOURCE_PROTECTION_DOMAIN)} {
  if (port.quirks.needs_a_segment) nothing_.emplace(pd(), 1);
}

Owned<ibv_mr> Domain::pin(const Extent& extent, bool for_windows) const {
  Owned<ibv_mr> mr = try_to_pin(extent, for_windows);
  if (!mr) throw registration_failure(errno, extent);
  return mr;
}

Owned<ibv_mr> Domain::try_to_pin(const Extent& extent, bool for_windows) const {
  // The kernel wants the device's address of a byte at the same place in its page as the process's.
  if (extent.zero_based() && extent.address % static_cast<uint64_t>(sysconf(_SC_PAGESIZE)) != 0) {
    throw Failure{bare(DAT_MODEL_NOT_SUPPORTED), Step::limit,
                  "a verbs device cannot number memory from zero unless it starts on a page boundary"};
  }
  unsigned access = remote_access(port_.hca.atomics ? extent.rights : extent.rights & ~remote_atomic);
  // Verbs grants no remote change without the local right.
  if ((extent.rights & (local_write | remote_write | remote_atomic)) != 0) access |= IBV_ACCESS_LOCAL_WRITE;
  if (for_windows) access |= IBV_ACCESS_MW_BIND;
  if (relaxed_ordering_) access |= IBV_ACCESS_RELAXED_ORDERING;

  Owned<ibv_mr> mr{ibv_reg_mr_iova2(pd(), at_address(extent.address), extent.length,
                                    extent.address - extent.shift, access)};
  if (!mr) return nullptr;
  log(Level::debug, "registered %" PRIu64 " bytes as key %#x, with %s ordering", extent.length, mr->lkey,
      (access & IBV_ACCESS_RELAXED_ORDERING) != 0 ? "relaxed" : "strict");
  return mr;
}

std::unique_ptr<Publication> Domain::publish(Grant& grant) {
  if (grant.region != nullptr) return std::make_unique<MemoryWindow>(*this, grant);
  auto region = std::make_unique<MemoryRegion>();
  Extent real = grant.extent;
  if (real.zero_based()) {
    region->numbered_from_zero = pin(grant.extent);
    real.shift = 0;
    real.rights =
        (real.rights & (local_write | remote_write | remote_atomic)) != 0 ? local_write : local_read;
  }
  // The kernel pins memory that takes windows for writing (ib_access_writable), which read-only memory
  // refuses.
  if (port_.hca.windows) region->mr = try_to_pin(real, true);
  region->takes_windows = region->mr != nullptr;
  if (!region->mr) region->mr = pin(real);

  const ibv_mr& named = region->numbered_from_zero ? *region->numbered_from_zero : *region->mr;
  grant.key = named.lkey;
  grant.remote_key = named.rkey;
  if (region->numbered_from_zero) {
    offsets_.add(grant.key, grant.extent, region->mr->lkey);
    region->offsets = &offsets_;
  }
  return region;
}

DeviceWork Domain::adapt(const Work& work) const noexcept {
  DeviceWork adapted{work};
  offsets_.translate(adapted);
  if (work.segment_count == 0 && nothing_) {
    adapted.segments.front() = {address_of(nothing_->data()), 0, nothing_->key()};
    adapted.work.segment_count = 1;
  }
  return adapted;
}

void Domain::bind(Binding& binding) const noexcept {
  const KeyTable::Guard guard{keys_};
  keys_.bind(binding);
}

void Domain::invalidate(uint32_t key) const noexcept {
  const KeyTable::Guard guard{keys_};
  if (Binding* binding = keys_.binding(key)) keys_.invalidate(*binding);
}

void Domain::withdraw_from(uint32_t link) const noexcept {
  const KeyTable::Guard guard{keys_};
  keys_.withdraw_from(link);
}

bool Domain::covers(uint32_t zone, const Work& work) const noexcept {
  const KeyTable::Guard guard{keys_};
  return std::ranges::all_of(work.segments(), [&](const Segment& segment) {
    const Grant* region = keys_.region(segment.lmr_context);
    return region != nullptr &&
           region->allow({zone, 0}, segment.virtual_address, segment.segment_length, local_right(work.op));
  });
}

std::unique_ptr<SharedQueue> Domain::create_shared_queue(uint32_t depth, uint32_t max_segments) {
  return std::make_unique<SharedReceives>(*this, depth, max_segments);
}

}  // namespace dapple::verbs
