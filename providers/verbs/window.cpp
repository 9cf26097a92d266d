#include "providers/verbs/window.h"

namespace dapple::verbs {

MemoryWindow::MemoryWindow(const Domain& domain, Grant& binding) {
  const Port& port = domain.port();
  const Extent& extent = binding.extent;
  const bool one_link = binding.only_link != 0;
  const auto& region = static_cast<const MemoryRegion&>(*binding.region->publication);
  const bool possible = region.takes_windows && extent.length <= port.quirks.longest_window;
  if (one_link && !possible) {
    throw Failure{bare(DAT_MODEL_NOT_SUPPORTED), Step::limit,
                  region.takes_windows ? "the range is longer than the device's windows"
                                       : "a verbs device cannot bind a window to read-only memory",
                  "use an RMR of zone scope"};
  }
  // A type 1 window serves every link of its domain, but cannot be zero-based, nor bound without a queue
  // pair.
  if (!possible || ((extent.zero_based() || binding.has_second_transport) && !one_link)) {
    registration_ = domain.pin(extent);
    binding.key = binding.remote_key = registration_->rkey;
    return;
  }

  if (port.quirks.unchecked_window_bounds) {
    const bool changes = (extent.rights & (remote_write | remote_atomic)) != 0;
    registration_ = domain.pin({extent.address, extent.length, changes ? local_write : local_read}, true);
  }
  mw_ = own(ibv_alloc_mw(domain.pd(), one_link ? IBV_MW_TYPE_2 : IBV_MW_TYPE_1), "ibv_alloc_mw",
            DAT_RESOURCE_MEMORY_REGION);
  target_ = {.mr = registration_ ? registration_.get() : region.mr.get(),
             .addr = extent.address,
             .length = extent.length,
             .mw_access_flags = remote_access(extent.rights)};
  if (extent.zero_based()) target_.mw_access_flags |= IBV_ACCESS_ZERO_BASED;
  // ibv_bind_mw steps a type 1 window's key in the same way.
  binding.key = binding.remote_key = ibv_inc_rkey(mw_->rkey);
}

}  // namespace dapple::verbs
