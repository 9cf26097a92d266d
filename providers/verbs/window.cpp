#include "providers/verbs/window.h"

#include "base/cancellation.h"
#include "providers/verbs/zone.h"

namespace dapple::verbs {

void Grants::revoke(uint32_t key) noexcept {
  const NoCancellation no_cancellation;
  const std::lock_guard lock{mutex_};
  by_key_.erase(key);
}

void Grants::revoke_all(const Link& link) noexcept {
  const std::lock_guard lock{mutex_};
  std::erase_if(by_key_, [&](const auto& entry) { return entry.second.link == &link; });
}

MemoryWindow::~MemoryWindow() {
  const std::lock_guard lock{domain_.grants().mutex_};
  for (const uint32_t key : prepared_) drop(key);
  if (bound_) drop(*bound_);
}

// A revoked key may since have been given to another window.
void MemoryWindow::drop(uint32_t key) noexcept {
  auto& grants = domain_.grants().by_key_;
  const auto found = grants.find(key);
  if (found != grants.end() && found->second.window == this) grants.erase(found);
}

Grant MemoryWindow::make_grant(const Binding& binding) const {
  const Port& port = domain_.port();
  const Extent& extent = binding.extent;
  Grant grant;
  grant.window = this;
  // A type 1 window serves every link of its domain, but cannot be zero-based.
  if (!port.hca.windows || (extent.zero_based && !one_link_)) {
    grant.registration = domain_.pin(extent);
    return grant;
  }

  const auto& region = static_cast<const MemoryRegion&>(*binding.region);
  if (region.zero_based() || port.quirks.unchecked_window_bounds) {
    const bool changes = (extent.rights & (remote_write | remote_atomic)) != 0;
    grant.registration = domain_.pin({extent.address, extent.length, changes ? local_write : local_read});
  }
  grant.mw = own(ibv_alloc_mw(domain_.pd(), one_link_ ? IBV_MW_TYPE_2 : IBV_MW_TYPE_1), "ibv_alloc_mw",
                 DAT_RESOURCE_MEMORY_REGION);
  grant.target = {.mr = grant.registration ? grant.registration.get() : region.mr(),
                  .addr = extent.address,
                  .length = extent.length,
                  .mw_access_flags = remote_access(extent.rights)};
  if (extent.zero_based) grant.target.mw_access_flags |= IBV_ACCESS_ZERO_BASED;
  return grant;
}

void MemoryWindow::prepare(const Binding& binding) {
  next_key_ = 0;
  if (binding.extent.length == 0) return;
  Grant grant = make_grant(binding);
  // ibv_bind_mw steps a type 1 window's key in the same way.
  const uint32_t key = grant.mw ? ibv_inc_rkey(grant.mw->rkey) : grant.registration->rkey;

  const std::lock_guard lock{domain_.grants().mutex_};
  prepared_.reserve(prepared_.size() + 1);
  domain_.grants().by_key_.emplace(key, std::move(grant));
  prepared_.push_back(key);
  if (bound_ == key) bound_.reset();  // It was revoked, and the device has issued its key again.
  next_key_ = key;
}

void MemoryWindow::abandon(uint32_t key) noexcept {
  const NoCancellation no_cancellation;
  const std::lock_guard lock{domain_.grants().mutex_};
  if (std::erase(prepared_, key) != 0) drop(key);
}

MemoryWindow::Step MemoryWindow::begin(const Binding& binding, const Link& link) noexcept {
  if (binding.extent.length == 0) return {};
  const std::lock_guard lock{domain_.grants().mutex_};
  auto& grants = domain_.grants().by_key_;
  const auto found = grants.find(binding.key);
  if (found == grants.end()) return {};
  if (one_link_) found->second.link = &link;
  return {found->second.mw.get(), found->second.target};
}

void MemoryWindow::commit(const Binding& binding) noexcept {
  const std::lock_guard lock{domain_.grants().mutex_};
  if (bound_) drop(*bound_);
  bound_.reset();
  if (binding.extent.length != 0 && std::erase(prepared_, binding.key) != 0) bound_ = binding.key;
}

}  // namespace dapple::verbs
