// The control path's way from a handle to its object, under the adapter's mutex.
#pragma once

#include "base/cancellation.h"
#include "base/failure.h"
#include "dapl/objects/ia.h"

namespace dapple {

// The control path's way in: an object of any type under its adapter's mutex. What the data path has left
// for the mutex, such as ending a failed connection, is done on the way in and on the way out.
class ControlScope {
 public:
  explicit ControlScope(DAT_HANDLE handle);
  ControlScope(const ControlScope&) = delete;
  ControlScope& operator=(const ControlScope&) = delete;
  ~ControlScope() noexcept(false);

  // Null if the handle is not live.
  [[nodiscard]] Object* object() const noexcept { return object_; }

 private:
  NoCancellation no_cancellation_;
  std::unique_lock<std::mutex> adapter_;
  Ia* ia_ = nullptr;
  Object* object_ = nullptr;
};

template <class T, class Body>
DAT_RETURN control(DAT_HANDLE handle, Body&& body) {
  const ControlScope scope{handle};
  Object* object = scope.object();
  if (object == nullptr || object->handle_type() != T::type) return invalid_handle(T::role);
  return guarded([&]() -> DAT_RETURN { return body(static_cast<T&>(*object)); });
}

// A query call: `object.describe()` fills every field, whatever the mask.
template <class T, class Parameters>
DAT_RETURN query(DAT_HANDLE handle, Parameters* parameters) {
  return control<T>(handle, [&](T& object) -> DAT_RETURN {
    if (parameters == nullptr) return invalid_argument(3);
    *parameters = object.describe();
    return DAT_SUCCESS;
  });
}

// A free call that refuses while the object is in use.
template <class T>
DAT_RETURN free_unless_used(DAT_HANDLE handle, DAT_RETURN_SUBTYPE in_use) {
  return control<T>(handle, [&](T& object) -> DAT_RETURN {
    if (object.in_use()) return invalid_state(in_use);
    object.ia().destroy(object);
    return DAT_SUCCESS;
  });
}

}  // namespace dapple
