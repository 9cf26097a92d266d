// An open adapter, as everything that is made from it sees it. adapter/adapter.cpp has what needs to know
// them.
#pragma once

#include <array>
#include <memory>
#include <unordered_map>
#include <vector>

#include "dapl/objects/agent_thread.h"
#include "dapl/objects/counters.h"
#include "dapl/objects/object.h"
#include "dapl/transport/transport.h"

namespace dapple {

class Evd;
class ServicePoint;

// Lends an adapter a mutex that outlives it, because a racing call may lock it through a dying handle.
class AdapterMutex {
 public:
  AdapterMutex();
  AdapterMutex(const AdapterMutex&) = delete;
  AdapterMutex& operator=(const AdapterMutex&) = delete;
  ~AdapterMutex();

  [[nodiscard]] std::mutex& mutex() const noexcept;

 private:
  struct Slot;
  Slot* slot_;
};

class Ia : public AdapterMutex, public Object, public Host {
 public:
  static constexpr DAT_HANDLE_TYPE type = DAT_HANDLE_TYPE_IA;
  static constexpr DAT_RETURN_SUBTYPE role = DAT_INVALID_HANDLE_IA;

  ~Ia() override;

  Reactor& reactor() noexcept final { return reactor_; }
  KeyTable& keys() noexcept final { return keys_; }
  [[nodiscard]] Device& device() const noexcept { return *device_; }
  [[nodiscard]] const DeviceInfo& info() const noexcept { return device_->info(); }
  [[nodiscard]] const AdapterSpec& spec() const noexcept { return spec_; }
  DAT_IA_ADDRESS_PTR address() noexcept { return address_.pointer(); }
  AgentThread& agents() noexcept { return agents_; }
  AdapterCounters& counters() noexcept { return counters_; }

  template <class T, class... Arguments>
  T& create(Arguments&&... arguments) {
    auto* object = new T{*this, std::forward<Arguments>(arguments)...};
    adopt(*object);
    return *object;
  }
  void destroy(Object& object) noexcept;

  // Null unless the handle is a live T of this adapter.
  template <class T>
  T* find(DAT_HANDLE handle) const noexcept {
    const Cell* cell = find_cell(handle, T::type);
    if (cell == nullptr || cell->adapter_mutex.load(std::memory_order_relaxed) != &mutex()) return nullptr;
    return static_cast<T*>(cell->object.load(std::memory_order_relaxed));
  }

  template <class T, class Visitor>
  void for_each(Visitor visit) {
    for (Object& object : objects_[T::type]) visit(static_cast<T&>(object));
  }
  [[nodiscard]] size_t count(DAT_HANDLE_TYPE of) const noexcept { return objects_[of].size(); }

  // Takes the completions of endpoints that were given no EVD.
  virtual Evd& discarding_evd() = 0;
  // Any thread, any locks.
  virtual void post_async_event(DAT_EVENT_NUMBER number, DAT_HANDLE object, DAT_COUNT reason) noexcept = 0;
  [[nodiscard]] virtual DAT_EVD_HANDLE async_evd() const noexcept = 0;
  // Returns once every data-path call that was under way has ended.
  void quiesce() noexcept;

  // For a Scope.
  uint32_t number_zone() noexcept { return next(last_zone_); }
  uint32_t number_link() noexcept { return next(last_link_); }

  std::unordered_map<DAT_CONN_QUAL, ServicePoint*> service_points;
  uint64_t completed_accepts = 0;
  std::vector<DAT_NAMED_ATTR> named_attributes;

 protected:
  explicit Ia(AdapterSpec spec);
  void open(const TransportModule& transport);
  void destroy_all(DAT_HANDLE_TYPE of) noexcept;

 private:
  static uint32_t next(uint32_t& last) noexcept { return ++last != 0 ? last : ++last; }
  void adopt(Object& object) noexcept;

  AdapterSpec spec_;
  Reactor reactor_;
  AgentThread agents_;
  KeyTable keys_;
  AdapterCounters counters_;
  std::unique_ptr<Device> device_;
  Address address_;
  std::array<boost::intrusive::list<Object>, DAT_HANDLE_TYPE_EXTENSION_BASE> objects_;
  uint32_t last_zone_ = 0;
  uint32_t last_link_ = 0;
};

}  // namespace dapple
