// An open adapter, and the owner of everything made from it.
#pragma once

#include <array>
#include <memory>
#include <unordered_map>
#include <vector>

#include "dapl/agent_thread.h"
#include "dapl/async_events.h"
#include "dapl/bind.h"
#include "dapl/counters.h"
#include "dapl/object.h"
#include "dapl/transport.h"

namespace dapple {

class Evd;
class Lmr;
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

class Ia final : public AdapterMutex, public Object, private Host {
 public:
  static constexpr DAT_HANDLE_TYPE type = DAT_HANDLE_TYPE_IA;
  static constexpr DAT_RETURN_SUBTYPE role = DAT_INVALID_HANDLE_IA;

  Ia(const TransportModule& transport, AdapterSpec spec);
  // The mutex must not be held.
  ~Ia() override;

  Reactor& reactor() noexcept override { return reactor_; }
  [[nodiscard]] Device& device() const noexcept { return *device_; }
  [[nodiscard]] const DeviceInfo& info() const noexcept { return device_->info(); }
  [[nodiscard]] const AdapterSpec& spec() const noexcept { return spec_; }
  DAT_IA_ADDRESS_PTR address() noexcept { return address_.pointer(); }
  std::vector<DAT_NAMED_ATTR>& named_attributes() noexcept { return named_attributes_; }
  AsyncEvents& async_events() noexcept { return async_events_; }
  AgentThread& agents() noexcept { return agents_; }
  BindIndex& binds() noexcept { return binds_; }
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
  Evd& discarding_evd();
  void make_async_evd(uint32_t length);
  // Returns once every data-path call that was under way has ended.
  void quiesce() noexcept;

  [[nodiscard]] bool has_consumer_objects();
  // Destroys every object and kills the adapter's own handle.
  void empty() noexcept;

  std::unordered_map<DAT_CONN_QUAL, ServicePoint*> service_points;
  std::unordered_map<DAT_LMR_CONTEXT, Lmr*> regions;
  uint64_t completed_accepts = 0;

 private:
  void adopt(Object& object) noexcept;
  void device_failed(bool fatal) noexcept override;
  void shared_queue_low() noexcept override;

  AdapterSpec spec_;
  Reactor reactor_;
  AsyncEvents async_events_;
  AgentThread agents_;
  BindIndex binds_;
  AdapterCounters counters_;
  std::unique_ptr<Device> device_;
  Address address_;
  std::vector<std::pair<std::string, std::string>> attribute_text_;
  std::vector<DAT_NAMED_ATTR> named_attributes_;
  std::array<boost::intrusive::list<Object>, DAT_HANDLE_TYPE_EXTENSION_BASE> objects_;
  Use<Evd> own_async_evd_;
  Evd* discarding_evd_ = nullptr;
};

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
