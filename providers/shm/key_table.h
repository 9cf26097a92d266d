// Granting and revoking access to this process's memory.
#pragma once

#include <sys/types.h>

#include <boost/intrusive/list.hpp>
#include <memory>
#include <mutex>
#include <vector>

#include "dapl/transport.h"
#include "providers/shm/keys.h"
#include "providers/shm/mappable.h"

namespace dapple::shm {

// How one link's peer reaches this process's memory.
struct Exposure : boost::intrusive::list_base_hook<> {
  Access* access = nullptr;
  pid_t peer = 0;
};

// Windows are bound and invalidated on the data path, so the table has a lock of its own, taken last.
class KeyTable {
 public:
  explicit KeyTable(AdapterSegment& segment) : segment_{segment} {}

  // Under the adapter's mutex.
  std::unique_ptr<Region> create_region(uint32_t zone, const Extent& extent);
  std::unique_ptr<Window> create_window(uint32_t zone, bool one_link);

  void bind(const Binding& binding, uint32_t link) noexcept;
  // False unless the key is that of a window which the link may use.
  [[nodiscard]] bool invalidate(const Scope& scope, uint32_t key) noexcept;

  // For a copy that this process makes on a peer's behalf. Under `pin`, a window stays bound; a region needs
  // no more than the EVD's lock.
  [[nodiscard]] Granted check_and_pin(const Scope& scope, uint32_t key, uint64_t address, uint64_t length,
                                      uint32_t rights, std::unique_lock<std::mutex>& pin) noexcept;

  void add(Exposure& exposure) noexcept;
  void remove(Exposure& exposure) noexcept;

 private:
  class Lease;
  class ShmRegion;
  class ShmWindow;

  struct Grant {
    Extent extent;
    uint32_t zone;
    uint32_t only_link;
    Allocation allocation;
    bool is_window;
  };
  void publish(uint32_t key, const Grant& grant) noexcept;
  void revoke(KeyEntry& entry) noexcept;

  AdapterSegment& segment_;
  std::mutex mutex_;
  boost::intrusive::list<Exposure> exposures_;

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
