// An adapter's keys, and the life of what each grants. The core decides when a grant begins and ends. A
// transport only publishes it, to a device or to its peers, and withdraws it.
#pragma once

#include <atomic>
#include <boost/intrusive/set.hpp>
#include <memory>
#include <mutex>

#include "base/cancellation.h"
#include "base/interface.h"
#include "base/lock.h"
#include "dapl/transport/grant.h"
#include "dapl/transport/work.h"

namespace dapple {

// A transport's side of one grant. The calls are under the table's lock, and destruction follows them.
class Publication : public Interface {
 public:
  // A binding's turn has come. A region is open from the start.
  virtual void open() noexcept {}
  // Once this and the destructor have returned, no peer touches memory through the grant. For a binding this
  // alone must see to it. For a region the core afterwards passes through every EVD's lock, so a transport
  // that checks keys under one of those needs no more for itself.
  virtual void withdraw() noexcept {}

  // That of a second transport which serves the same grant.
  std::unique_ptr<Publication> next;
};

// What one key opens: a region, or one binding of a window.
struct Grant : Terms, boost::intrusive::set_base_hook<> {
  uint32_t key = 0;  // A region's local key, or a binding's only one.
  uint32_t remote_key = 0;
  Grant* region = nullptr;            // That a binding lies in, until it ends. Null in a region.
  bool has_second_transport = false;  // Whose links may carry out its bind.
  uint32_t bindings = 0;              // That lie in this region.
  std::atomic<uint32_t> probed{0};
  std::unique_ptr<Publication> publication;
};

struct Window {
  Binding* current = nullptr;
};

// One dat_rmr_bind. One that has no region from the start unbinds, and is never published.
struct Binding : Grant {
  enum class State { posted, open, ended };

  State state = State::posted;
  bool invalidated = false;               // By a peer.
  Window* window = nullptr;               // Null once the RMR has been freed.
  std::shared_ptr<Binding> while_queued;  // Itself, since the RMR may go first.

  // Constant.
  DAT_RMR_HANDLE rmr = DAT_HANDLE_NULL;
  Lock* queue_lock = nullptr;
  Segment given_segment{};
  uint32_t given_rights = 0;
};

// A lock of a transport's that is to cover the table too.
class KeyLock : public Interface {
 public:
  virtual void acquire() noexcept = 0;
  virtual void release() noexcept = 0;
};

// Binds and invalidations happen on the data path, so the table has a lock of its own, which is taken last.
// Every call but `share_lock` needs it.
class KeyTable {
 public:
  class Guard {
   public:
    explicit Guard(KeyTable& table) noexcept : lock_{table} {}

   private:
    NoCancellation no_cancellation_;
    std::lock_guard<KeyTable> lock_;
  };

  // While the device is made. A transport that looks up each access under a lock of its own needs no second.
  // Null takes it back, for the adapter may go on without a device that failed to open.
  void share_lock(KeyLock* lock) noexcept { shared_lock_ = lock; }
  void lock() noexcept { shared_lock_ != nullptr ? shared_lock_->acquire() : own_lock_.lock(); }
  void unlock() noexcept { shared_lock_ != nullptr ? shared_lock_->release() : own_lock_.unlock(); }

  // ---- Looking up. Each may return null ----

  [[nodiscard]] Grant* region(uint32_t local_key) noexcept { return find(regions_, local_key); }
  // It may still be waiting for its turn.
  [[nodiscard]] Binding* binding(uint32_t key) noexcept {
    return static_cast<Binding*>(find(bindings_, key));
  }
  // One that the peer of that link may use, and so invalidate.
  [[nodiscard]] Binding* open_binding(Scope scope, uint32_t key) noexcept {
    Binding* found = binding(key);
    return found != nullptr && found->state == Binding::State::open && found->serves(scope) ? found : nullptr;
  }

  // ---- For the core ----

  // Each takes a grant that has been published.
  void add_region(Grant& region) noexcept { regions_.insert(region); }
  void add_binding(Binding& binding) noexcept;
  // No binding may lie in it.
  void end_region(Grant& region) noexcept { withdraw(regions_, region); }
  void end_binding(Binding& binding) noexcept;
  // Its request has completed, and this may destroy it. A bind that is reported as failed grants nothing,
  // even if it was carried out.
  void finish_bind(Binding& binding, bool succeeded) noexcept;

  // ---- For a transport ----

  // Carries out a bind, when all earlier requests of its queue have finished.
  void bind(Binding& binding) noexcept;
  void invalidate(Binding& binding) noexcept;
  // Withdraws the bindings that serve only that link. Their RMRs still count as bound.
  void withdraw_from(uint32_t link) noexcept;

 private:
  struct KeyOf {
    using type = uint32_t;
    uint32_t operator()(const Grant& grant) const noexcept { return grant.key; }
  };
  using Grants = boost::intrusive::multiset<Grant, boost::intrusive::key_of_value<KeyOf>>;

  static Grant* find(Grants& grants, uint32_t key) noexcept {
    const auto found = grants.find(key);
    return found != grants.end() ? &*found : nullptr;
  }
  static void withdraw(Grants& grants, Grant& grant) noexcept;

  Grants regions_;
  Grants bindings_;
  std::mutex own_lock_;
  KeyLock* shared_lock_ = nullptr;
};

}  // namespace dapple
