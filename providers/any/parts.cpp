#include "providers/any/parts.h"

namespace dapple::any {

[[gnu::flatten]] void JointSource::poll() noexcept {
  local.poll();
  if (!remote_is_used_) return;
  local.has_links() ? remote_->poll_sparingly() : remote_->poll();
}

void JointSource::drain() noexcept {
  local.drain();
  if (remote_is_used_) remote_->drain();
}

void JointSource::set_attendance(Attendance attendance) noexcept {
  local.set_attendance(attendance);
  remote_attendance_ = attendance == Attendance::polling ? Attendance::polling : Attendance::watched;
  if (remote_is_used_) remote_->set_attendance(remote_attendance_);
}

Source& JointSource::use_remote() noexcept {
  if (!std::exchange(remote_is_used_, true)) remote_->set_attendance(remote_attendance_);
  return *remote_;
}

// The remote side's publication comes first in the chain, where a device's links look for it.
std::unique_ptr<Publication> JointZone::publish(Grant& grant) {
  grant.has_second_transport = true;
  std::unique_ptr<Publication> near;
  std::unique_ptr<Publication> far;
  try {
    if (device_chooses_keys_) far = remote->publish(grant);
    near = adapter_.keys().publish(grant);
    if (!far) far = remote->publish(grant);
  } catch (const std::exception&) {
    const KeyTable::Guard guard{host_.keys()};
    if (near) near->withdraw();
    if (far) far->withdraw();
    throw;
  }
  far->next = std::move(near);
  return far;
}

LinkSpec parts_for(Way way, const LinkSpec& joint) noexcept {
  const auto source = [&](Source& given) -> Source& {
    auto& both = static_cast<JointSource&>(given);
    return way == Way::local ? both.local : both.use_remote();
  };
  auto* queue = static_cast<JointQueue*>(joint.shared);
  SharedQueue* shared = nullptr;
  if (queue != nullptr) shared = way == Way::local ? &queue->local : queue->remote.get();
  return {.owner = joint.owner,
          .zone = *static_cast<JointZone&>(joint.zone).remote,  // A local link wants it only for atomics.
          .scope = joint.scope,
          .requests = joint.requests,
          .receives = joint.receives,
          .request_source = source(joint.request_source),
          .receive_source = source(joint.receive_source),
          .shared = shared,
          .receive_zone = joint.receive_zone,
          .reads_in = joint.reads_in,
          .reads_out = joint.reads_out};
}

}  // namespace dapple::any
