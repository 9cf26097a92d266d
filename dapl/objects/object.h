// What every DAT object has, and the data path's way from a handle to one.
#pragma once

#include <boost/intrusive/list.hpp>
#include <mutex>
#include <utility>

#include "base/aligned.h"
#include "dapl/objects/handle.h"

namespace dapple {

class Ia;

// Owned by its adapter's list for its type. Made and destroyed under the adapter's mutex.
class Object : public boost::intrusive::list_base_hook<>, public OwnsItsLines {
 public:
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object() {
    retire();
    release_cell(cell_);
  }

  [[nodiscard]] DAT_HANDLE handle() const noexcept { return cell_.handle.load(std::memory_order_relaxed); }
  [[nodiscard]] DAT_HANDLE_TYPE handle_type() const noexcept { return type_; }
  [[nodiscard]] Ia& ia() const noexcept { return ia_; }
  // The data path's lock, in an EVD, a CNO or an SRQ.
  [[nodiscard]] Lock& lock() const noexcept { return cell_.lock; }
  [[nodiscard]] bool in_use() const noexcept { return uses_ != 0; }

  DAT_CONTEXT context{};

 protected:
  Object(Ia& ia, DAT_HANDLE_TYPE type) : cell_{allocate_cell()}, ia_{ia}, type_{type} {
    cell_.object.store(this, std::memory_order_relaxed);
  }

  // Kills the handle. An object that the data path reaches calls this early, under its locks.
  void retire() noexcept { cell_.magic.store(Magic::dead, std::memory_order_release); }

  Cell& cell_;

 private:
  template <class T>
  friend class Use;
  friend Ia;

  // Makes the handle valid.
  void go_live(std::mutex& adapter_mutex) noexcept {
    cell_.adapter_mutex.store(&adapter_mutex, std::memory_order_relaxed);
    cell_.magic.store(magic_of(type_), std::memory_order_release);
  }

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

}  // namespace dapple
