// Where finished work waits for its EVD's lock. Whoever advances a connection holds the engine's lock, under
// which the core is never called.
#pragma once

#include <atomic>

#include "dapl/transport/transport.h"
#include "providers/net/loose_list.h"
#include "providers/net/receives.h"

namespace dapple::net {

class Engine;

// A link's request queue, while it has something to report.
class Outlet : public Interface, public LooseHook {
 public:
  struct Successes {
    WorkQueue* queue;
    uint32_t count;
  };
  // [queue], and under the engine's lock. It also carries out the binds that are due.
  virtual Successes take_successes() noexcept = 0;
};

class NetSource final : public Source, public LooseHook {
 public:
  NetSource(Engine& engine, Lock& lock) noexcept : engine_{engine}, lock_{lock} {}
  ~NetSource() override;

  void poll() noexcept override;
  void poll_sparingly() noexcept override;
  void drain() noexcept override;
  void set_attendance(Attendance attendance) noexcept override;

  // [queue], without the engine's lock. Reports all that waits here.
  void collect() noexcept;
  void count_link(int change) noexcept { links_ += change; }
  [[nodiscard]] Lock& lock() const noexcept { return lock_; }

  // ---- Under the engine's lock ----

  [[nodiscard]] bool only_polled() const noexcept { return attendance_ <= Attendance::polling; }
  [[nodiscard]] bool has_news() const noexcept { return has_news_.load(std::memory_order_acquire); }
  [[nodiscard]] FilledReceives& filled_receives() noexcept { return filled_; }
  // Follows each addition to either list. With `urgent`, the progress thread reports it even if the source is
  // only polled.
  void publish(bool urgent) noexcept;
  void publish(Outlet& outlet, bool urgent) noexcept;

 private:
  class Harvest;
  template <class Step>
  void collect_after(Step step) noexcept;
  void gather(Harvest& harvest) noexcept;

  Engine& engine_;
  Lock& lock_;
  int links_ = 0;
  uint32_t polls_to_skip_ = 0;
  std::atomic<bool> has_news_{false};
  // Under the engine's lock.
  Attendance attendance_ = Attendance::absent;
  LooseList<Outlet> outlets_;
  FilledReceives filled_;
};

}  // namespace dapple::net
