#include "dapl/objects/ia.h"

#include "base/fork.h"
#include "base/thread.h"

namespace dapple {

struct AdapterMutex::Slot {
  std::mutex mutex;
  // Also keeps an adapter that is never closed reachable, for leak checkers.
  std::atomic<AdapterMutex*> borrower;
  Slot* next;
};

// The list only grows, and needs no lock that a fork could strand.
AdapterMutex::AdapterMutex() {
  static std::atomic<Slot*> slots{nullptr};
  for (slot_ = slots.load(); slot_ != nullptr; slot_ = slot_->next) {
    AdapterMutex* nobody = nullptr;
    if (slot_->borrower.compare_exchange_strong(nobody, this)) return;
  }
  slot_ = new Slot{.mutex = {}, .borrower = this, .next = slots.load()};
  while (!slots.compare_exchange_weak(slot_->next, slot_)) {
  }
}

AdapterMutex::~AdapterMutex() { slot_->borrower.store(nullptr); }

std::mutex& AdapterMutex::mutex() const noexcept { return slot_->mutex; }

Ia::Ia(AdapterSpec spec) : Object{*this, type}, spec_{std::move(spec)}, reactor_{mutex()} {
  go_live(mutex());
}

Ia::~Ia() {
  const NoFork no_fork;
  device_.reset();
}

void Ia::open(const TransportModule& transport) {
  const NoFork no_fork;
  run_on_ample_stack([&] { device_ = transport.open(*this, spec_); });
  address_ = info().address;
}

void Ia::adopt(Object& object) noexcept {
  object.go_live(mutex());
  objects_[object.handle_type()].push_back(object);
  counters_.count_creation(object.handle_type());
}

void Ia::destroy(Object& object) noexcept {
  auto& list = objects_[object.handle_type()];
  counters_.count_destruction(object.handle_type());
  list.erase_and_dispose(list.iterator_to(object), std::default_delete<Object>{});
}

void Ia::destroy_all(DAT_HANDLE_TYPE of) noexcept {
  while (!objects_[of].empty()) destroy(objects_[of].front());
}

void Ia::quiesce() noexcept {
  for (const Object& evd : objects_[DAT_HANDLE_TYPE_EVD]) const std::lock_guard lock{evd.lock()};
}

}  // namespace dapple
