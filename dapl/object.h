// What every DAT object has, and the two ways from a handle to one.
#pragma once

#include <boost/intrusive/list.hpp>
#include <mutex>
#include <utility>

#include "base/aligned.h"
#include "base/cancellation.h"
#include "base/failure.h"
#include "base/interface.h"
#include "dapl/handle.h"

namespace dapple {

class Ia;

// Owned by its adapter's list for its type. Made and destroyed under the adapter's mutex.
class Object : public boost::intrusive::list_base_hook<>, public OwnsItsLines {
 public:
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object();

  [[nodiscard]] DAT_HANDLE handle() const noexcept { return &cell_; }
  [[nodiscard]] DAT_HANDLE_TYPE handle_type() const noexcept { return type_; }
  [[nodiscard]] Ia& ia() const noexcept { return ia_; }
  [[nodiscard]] bool in_use() const noexcept { return uses_ != 0; }

  DAT_CONTEXT context{};

 protected:
  Object(Ia& ia, std::mutex& adapter_mutex, DAT_HANDLE_TYPE type);
  Object(Ia& ia, DAT_HANDLE_TYPE type);

  // Kills the handle. An object that the data path reaches calls this early, under its locks.
  void retire() noexcept { cell_.magic.store(Magic::dead, std::memory_order_release); }

  Cell& cell_;

 private:
  template <class T>
  friend class Use;

  Ia& ia_;
  DAT_HANDLE_TYPE type_;
  uint32_t uses_ = 0;
};

// A reference that makes the target's free call refuse. It may be null. Changed under the adapter's mutex.
template <class T>
class Use {
 public:
  Use() = default;
  explicit Use(T* target) noexcept : target_{target} {
    if (target_ != nullptr) ++target_->uses_;
  }
  Use(Use&& other) noexcept : target_{std::exchange(other.target_, nullptr)} {}
  Use& operator=(Use&& other) noexcept {
    std::swap(target_, other.target_);
    return *this;
  }
  ~Use() {
    if (target_ != nullptr) --target_->uses_;
  }

  [[nodiscard]] T* get() const noexcept { return target_; }
  T* operator->() const noexcept { return target_; }
  T& operator*() const noexcept { return *target_; }
  explicit operator bool() const noexcept { return target_ != nullptr; }
  [[nodiscard]] DAT_HANDLE handle() const noexcept { return target_ ? target_->handle() : DAT_HANDLE_NULL; }

 private:
  T* target_ = nullptr;
};

// The data path's way in: an object under the lock in its own cell.
template <class T>
class Locked {
 public:
  explicit Locked(DAT_HANDLE handle) noexcept : cell_{find_cell(handle, T::type)} {
    if (cell_ == nullptr) [[unlikely]]
      return;
    cell_->lock.lock();
    if (holds(*cell_, T::type)) [[likely]] {
      object_ = static_cast<T*>(cell_->object.load(std::memory_order_relaxed));
    }
  }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked() {
    if (cell_ != nullptr) cell_->lock.unlock();
  }

  explicit operator bool() const noexcept { return object_ != nullptr; }
  T* operator->() const noexcept { return object_; }
  T& operator*() const noexcept { return *object_; }

 private:
  Cell* cell_;
  T* object_ = nullptr;
};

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

}  // namespace dapple
