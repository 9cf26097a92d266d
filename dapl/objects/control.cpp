#include "dapl/objects/control.h"

#include "dapl/objects/api.h"

namespace dapple {

ControlScope::ControlScope(DAT_HANDLE handle) {
  const Cell* cell = cell_at(handle);
  const auto live = [&] { return cell->magic.load(std::memory_order_acquire) != Magic::dead; };
  if (cell == nullptr || !live()) return;
  std::mutex* mutex = cell->adapter_mutex.load(std::memory_order_relaxed);
  if (mutex == nullptr) return;
  adapter_ = std::unique_lock{*mutex};
  if (!live() || cell_at(handle) == nullptr) return;
  object_ = cell->object.load(std::memory_order_relaxed);
  ia_ = &object_->ia();
  ia_->reactor().run_urgent_tasks();
}

ControlScope::~ControlScope() noexcept(false) {
  if (ia_ != nullptr) ia_->reactor().run_urgent_tasks();
}

namespace {

template <class Body>
DAT_RETURN with_any_object(DAT_HANDLE handle, bool has_output, Body body) {
  const ControlScope scope{handle};
  if (scope.object() == nullptr) return invalid_handle(DAT_INVALID_HANDLE1);
  if (!has_output) return invalid_argument(2);
  body(*scope.object());
  return DAT_SUCCESS;
}

}  // namespace

DAT_RETURN api::set_consumer_context(DAT_HANDLE handle, DAT_CONTEXT context) {
  return with_any_object(handle, true, [&](Object& object) { object.context = context; });
}

DAT_RETURN api::get_consumer_context(DAT_HANDLE handle, DAT_CONTEXT* context) {
  return with_any_object(handle, context != nullptr,
                         [&](const Object& object) { *context = object.context; });
}

DAT_RETURN api::get_handle_type(DAT_HANDLE handle, DAT_HANDLE_TYPE* type) {
  return with_any_object(handle, type != nullptr,
                         [&](const Object& object) { *type = object.handle_type(); });
}

}  // namespace dapple
