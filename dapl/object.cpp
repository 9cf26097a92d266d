#include "dapl/object.h"

#include "dapl/api.h"
#include "dapl/ia.h"

namespace dapple {

Object::Object(Ia& ia, std::mutex& adapter_mutex, DAT_HANDLE_TYPE type)
    : cell_{allocate_cell()}, ia_{ia}, type_{type} {
  cell_.object.store(this, std::memory_order_relaxed);
  cell_.adapter_mutex.store(&adapter_mutex, std::memory_order_relaxed);
  cell_.magic.store(magic_of(type), std::memory_order_release);
}

Object::Object(Ia& ia, DAT_HANDLE_TYPE type) : Object{ia, ia.mutex(), type} {}

Object::~Object() {
  retire();
  release_cell(cell_);
}

ControlScope::ControlScope(DAT_HANDLE handle) {
  const Cell* cell = cell_at(handle);
  const auto live = [&] { return cell->magic.load(std::memory_order_acquire) != Magic::dead; };
  if (cell == nullptr || !live()) return;
  std::mutex* mutex = cell->adapter_mutex.load(std::memory_order_relaxed);
  if (mutex == nullptr) return;
  adapter_ = std::unique_lock{*mutex};
  if (!live()) return;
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
