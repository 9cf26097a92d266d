// Decides who drives an adapter's connections.
//
// A medium moves data only when it is called, and one lock covers it, the sessions and the keys. Whoever
// holds that advances every connection: a consumer that polls or posts, or else the progress thread.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "base/cancellation.h"
#include "providers/net/alarm.h"
#include "providers/net/carrier.h"
#include "providers/net/loose_list.h"
#include "providers/net/pieces.h"
#include "providers/net/source.h"

namespace dapple::net {

// A connection, as the engine sees it. All calls are under the engine's lock.
class Client : public Interface, public LooseHook {
 public:
  // The moment given to Engine::remind may have come.
  virtual void expire(Moment now) noexcept = 0;
  virtual void say_farewell() noexcept = 0;

  boost::intrusive::list_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> roll_hook;
};

class Engine final : private KeyLock {
 public:
  // The engine's lock. A medium's system calls may be cancellation points.
  class Guard {
   public:
    // `collector` is a source that the caller will collect afterwards.
    explicit Guard(Engine& engine, const NetSource* collector = nullptr) noexcept : engine_{engine} {
      engine.enter(collector);
    }
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;
    ~Guard() noexcept(false) { engine_.release(); }

   private:
    NoCancellation no_cancellation_;
    Engine& engine_;
  };

  // The lock alone, for a holder that neither calls the medium nor leaves work behind.
  void lock() noexcept;
  void unlock() noexcept { mutex_.unlock(); }
  // Before a poller takes the lock, which is not fair.
  void give_way() const noexcept;

  Engine(Reactor& reactor, KeyTable& keys, Medium& medium);
  ~Engine() override;

  // ---- Under the lock ----

  [[nodiscard]] Locator& keys() noexcept { return keys_; }
  [[nodiscard]] Neighbours& neighbours() noexcept { return neighbours_; }
  [[nodiscard]] Medium& medium() const noexcept { return medium_; }
  struct Withdrawal : LooseHook {
    const Grant& grant;
  };
  void withdraw_before_release(Withdrawal& withdrawal) noexcept { withdrawals_.push_back(withdrawal); }

  void enrol(Client& client) noexcept { roll_.push_back(client); }
  // Replaces the client's earlier reminder.
  void remind(Client& client, Moment moment) noexcept;
  // Has the progress thread collect the source, unless the lock's holder is about to.
  void have_collected(NetSource& source) noexcept;

  // One look, for a consumer that polls.
  void poll() noexcept;
  // Whether anything was posted or arrived shortly before the last look.
  [[nodiscard]] bool has_traffic() const noexcept;
  // Takes in everything that has arrived.
  void catch_up() noexcept;

  // Whether a consumer is calling so busily that deadlines are met within microseconds.
  [[nodiscard]] bool attended() const noexcept { return attended_.load(std::memory_order_relaxed); }
  void expect_sleeper() noexcept;

  // Returns whether this post continues a burst or a stream of long ones, whose consumer can be trusted to
  // call again at once.
  [[nodiscard]] bool begin_post(Moment now, uint32_t length, bool only_polled) noexcept;
  // A consumer that posts one request after another stands in for a poller. `finished` is when the post did.
  void end_post(Moment finished) noexcept;
  void note_arrival(Moment arrived) noexcept;
  // A request from a peer ends a stream of posts.
  void end_stream() noexcept { posts_ = 0; }

 private:
  using Roll = boost::intrusive::list<
      Client, boost::intrusive::constant_time_size<false>,
      boost::intrusive::member_hook<Client, decltype(Client::roll_hook), &Client::roll_hook>>;

  void acquire() noexcept override { enter(nullptr); }
  void release() noexcept override;
  void enter(const NetSource* collector) noexcept;

  bool turn(Medium::Look look, Moment now = Clock::now()) noexcept;
  void expire(Moment moment) noexcept;

  void attend() noexcept;
  void stop_attending() noexcept;
  [[nodiscard]] bool poller_is_active() const noexcept;
  void serve(bool woken) noexcept;
  void tick() noexcept;
  void deliver() noexcept;

  static void say_farewells_at_exit() noexcept;

  Medium& medium_;
  std::mutex mutex_;
  std::atomic<unsigned> contenders_{0};
  const NetSource* collector_ = nullptr;

  Locator keys_;
  LooseList<Withdrawal> withdrawals_;
  Neighbours neighbours_;
  Roll roll_;

  Moment now_{};  // When the latest turn began.
  LooseList<Client> reminded_;
  Moment earliest_ = never;
  LooseList<NetSource> undelivered_;

  // While a consumer polls, the progress thread would only compete with it for each message. It then stops
  // watching the medium, and looks whether the consumer has gone at a tick, which a poller keeps putting off.
  std::atomic<bool> attended_{false};
  std::atomic<Moment> last_poll_{};
  // One call that moves a bulk outlasts any pause between polls.
  std::atomic<bool> consumer_inside_{false};
  unsigned polls_ = 0;       // Since the progress thread last took over.
  unsigned arrivals_ = 0;    // Likewise.
  unsigned posts_ = 0;       // In the current stream.
  unsigned burst_ = 0;       // The latest posts that followed each other closely.
  unsigned long_posts_ = 0;  // Likewise.
  Moment last_post_{};
  Moment last_arrival_{};
  Moment last_long_post_{};
  Moment lull_until_{};
  AttendanceRecord record_{1U << 14};  // A poll takes a system call.
  bool ticking_ = false;

  Watch watch_;
  Alarm tick_;
  Task serve_;
  Task deliver_;
  pid_t process_;
  Engine* next_open_ = nullptr;
};

}  // namespace dapple::net
