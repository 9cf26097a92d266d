// The copy of this adapter's grants that its peers read, and ending their access when one is withdrawn.
#pragma once

#include <sys/types.h>

#include <boost/intrusive/list.hpp>
#include <memory>
#include <mutex>
#include <vector>

#include "dapl/transport/transport.h"
#include "providers/shm/keys.h"

namespace dapple::shm {

// How one link's peer reaches this process's memory.
struct Exposure : boost::intrusive::list_base_hook<> {
  Access* access = nullptr;
  pid_t peer = 0;
};

// It is under the lock of the core's KeyTable, which the calls take themselves.
class PublishedKeys {
 public:
  PublishedKeys(KeyTable& table, AdapterSegment& segment) : table_{table}, segment_{segment} {}

  // Before the first grant. See Zone::apply_atomic.
  void send_atomics_to_device() noexcept { atomics_go_to_device_ = true; }
  [[nodiscard]] bool atomics_go_to_device() const noexcept { return atomics_go_to_device_; }

  // Either every grant comes with its keys, or none does.
  std::unique_ptr<Publication> publish(Grant& grant);
  void bind(Binding& binding) noexcept;
  // False unless the key is that of a binding which the link may use.
  [[nodiscard]] bool invalidate(Scope scope, uint32_t key) noexcept;

  // For a copy that this process makes on a peer's behalf. Under `pin`, a binding stays open; a region needs
  // no more than the EVD's lock.
  using Pin = std::unique_lock<KeyTable>;
  [[nodiscard]] Granted check_and_pin(const KeyView& view, uint32_t key, uint64_t address, uint64_t length,
                                      uint32_t rights, Pin& pin) noexcept;

  void add(Exposure& exposure) noexcept;
  void remove(Exposure& exposure) noexcept;

 private:
  class Entry;

  uint32_t take_key();
  KeyEntry& free_entry_for(uint32_t key);
  void give_back(KeyEntry& entry) noexcept;

  KeyTable& table_;
  AdapterSegment& segment_;
  boost::intrusive::list<Exposure> exposures_;
  bool atomics_go_to_device_ = false;

  // By index. Free ones form a queue, so that a stale key comes round again as late as possible.
  struct Place {
    uint32_t generation;
    uint32_t next_free;
  };
  std::vector<Place> places_;
  uint32_t oldest_free_ = 0;
  uint32_t newest_free_ = 0;
  uint32_t free_count_ = 0;
};

}  // namespace dapple::shm
