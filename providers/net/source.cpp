#include "providers/net/source.h"

#include <array>

#include "providers/net/engine.h"

namespace dapple::net {

// What one hold of the engine's lock took out of a source. No link can go before it is reported, since that
// takes the EVD's lock.
class NetSource::Harvest {
 public:
  [[nodiscard]] bool has_room() const noexcept {
    return success_count_ < successes_.size() && receive_count_ < receives_.size();
  }
  void add(Outlet::Successes successes) noexcept { successes_[success_count_++] = successes; }
  void add(const FilledReceive& receive) noexcept { receives_[receive_count_++] = receive; }

  // A reply comes after the completion of the request that it answers.
  void report() const noexcept {
    for (const auto& [queue, count] : std::span{successes_}.first(success_count_)) {
      for (uint32_t done = 0; done < count; ++done) queue->finish_request();
    }
    for (const FilledReceive& receive : std::span{receives_}.first(receive_count_)) {
      WorkQueue& queue = receive.owner->queue();
      if (!receive.owner->is_shared() || queue.claim_shared(receive.token))
        queue.finish_receive(receive.arrival());
    }
  }

 private:
  size_t success_count_ = 0;
  size_t receive_count_ = 0;
  std::array<Outlet::Successes, 16> successes_;
  std::array<FilledReceive, 32> receives_;
};

NetSource::~NetSource() {
  const Engine::Guard guard{engine_};
  unlink();
}

void NetSource::gather(Harvest& harvest) noexcept {
  while (!outlets_.empty() && harvest.has_room()) {
    Outlet& outlet = outlets_.front();
    outlets_.pop_front();
    harvest.add(outlet.take_successes());
  }
  while (!filled_.empty() && harvest.has_room()) harvest.add(filled_.pop());
  if (!outlets_.empty() || !filled_.empty()) return;
  has_news_.store(false, std::memory_order_relaxed);
  unlink();
}

// It ends, because nothing can be posted to the EVD's queues meanwhile.
template <class Step>
void NetSource::collect_after(Step step) noexcept {
  for (bool first = true; first || has_news(); first = false) {
    Harvest harvest;
    {
      const Engine::Guard guard{engine_, this};
      if (first) step();
      if (has_news()) gather(harvest);
    }
    harvest.report();
  }
}

void NetSource::collect() noexcept {
  if (has_news()) collect_after([] {});
}

void NetSource::poll() noexcept {
  if (links_ == 0) return;
  if (has_news()) return collect();
  engine_.give_way();
  collect_after([this] { engine_.poll(); });
}

// A look at the medium is a system call, which takes as long as some thirty polls of shared memory.
void NetSource::poll_sparingly() noexcept {
  constexpr uint32_t skips_when_busy = 16;
  constexpr uint32_t skips_when_idle = 512;
  if (links_ == 0) return;
  if (polls_to_skip_ != 0 && !has_news()) {
    --polls_to_skip_;
    return;
  }
  engine_.give_way();
  collect_after([this] {
    engine_.poll();
    polls_to_skip_ = engine_.has_traffic() ? skips_when_busy : skips_when_idle;
  });
}

void NetSource::drain() noexcept {
  if (links_ != 0) collect_after([this] { engine_.catch_up(); });
}

void NetSource::set_attendance(Attendance attendance) noexcept {
  const Engine::Guard guard{engine_};
  attendance_ = attendance;
  if (!only_polled() && links_ != 0) engine_.expect_sleeper();
}

void NetSource::publish(bool urgent) noexcept {
  has_news_.store(true, std::memory_order_release);
  if (urgent || !only_polled()) engine_.have_collected(*this);
}

void NetSource::publish(Outlet& outlet, bool urgent) noexcept {
  if (!outlet.is_linked()) outlets_.push_back(outlet);
  publish(urgent);
}

}  // namespace dapple::net
