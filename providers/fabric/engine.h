// Drives all of an adapter's connections.
//
// libfabric has one queue of completions for them, and moves data only when that is read. Whoever holds the
// engine's lock therefore advances every connection: a consumer that polls or posts, or else the progress
// thread. Results wait in the link until its EVD's lock is held, and the core is never called under ours.
#pragma once

#include <atomic>
#include <boost/intrusive/list.hpp>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "base/cancellation.h"
#include "dapl/transport.h"
#include "providers/fabric/keys.h"
#include "providers/fabric/library.h"
#include "providers/fabric/session.h"

namespace dapple::fabric {

template <class Member>
using LooseList = boost::intrusive::list<Member, boost::intrusive::constant_time_size<false>>;
using LooseHook =
    boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

// A connection, as the engine sees it. All calls are under the engine's lock.
class Client : public Interface, public LooseHook {
 public:
  virtual void sent(int error) noexcept = 0;
  virtual void received(size_t length, int error) noexcept = 0;
  virtual void connected(Bytes data) noexcept = 0;
  virtual void disconnected(int error, Bytes data) noexcept = 0;
  // The moment given to Engine::remind may have come.
  virtual void expire() noexcept = 0;
  // Must close if a transfer of its own rests on the grant.
  virtual void recall(const Grant& grant) noexcept = 0;
};

class Engine;
class NetSource;

// One of a link's two queues, while it has something to report.
class Outlet : public Interface, public LooseHook {
 public:
  // [queue], without the engine's lock.
  virtual void report() noexcept = 0;
};

class NetSource final : public Source, public LooseHook {
 public:
  NetSource(Engine& engine, Lock& lock) noexcept : engine_{engine}, lock_{lock} {}
  ~NetSource() override;

  void poll() noexcept override;
  void drain() noexcept override;
  void set_audience(Audience audience) noexcept override;

  // [queue]
  void collect() noexcept;
  void count_link(int change) noexcept { links_ += change; }
  [[nodiscard]] Lock& lock() const noexcept { return lock_; }

 private:
  friend Engine;
  Engine& engine_;
  Lock& lock_;
  int links_ = 0;
  std::atomic<bool> has_news_{false};
  // Under the engine's lock.
  Audience audience_ = Audience::pollers;
  LooseList<Outlet> outlets_;
};

class Engine {
 public:
  // The engine's lock. libfabric's system calls are cancellation points.
  class Guard {
   public:
    // `collector` is a source that the caller will collect afterwards.
    explicit Guard(Engine& engine, const NetSource* collector = nullptr) noexcept;
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;
    ~Guard() noexcept(false);

   private:
    NoCancellation no_cancellation_;
    Engine& engine_;
  };

  // The lock alone, for a holder that neither calls libfabric nor leaves work behind.
  void lock() noexcept;
  void unlock() noexcept { mutex_.unlock(); }

  Engine(Reactor& reactor, const Provider& provider);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  // [adapter]
  [[nodiscard]] LinkId next_link_id() noexcept { return ++last_id_; }

  // ---- Under the lock ----

  [[nodiscard]] KeyTable& keys() noexcept { return keys_; }
  // Afterwards nothing touches memory under this grant.
  void revoke(Grant& grant) noexcept;

  void attach(LinkId id, Client& client) { clients_.emplace(id, &client); }
  void detach(LinkId id) noexcept { clients_.erase(id); }
  // Returns libfabric's result. The endpoint may exist although that is an error.
  [[nodiscard]] int open_endpoint(fi_info& info, LinkId id, Owned<fid_ep>& endpoint) noexcept;

  // For a transfer that is being handed to libfabric.
  [[nodiscard]] void* context(LinkId id) noexcept;
  [[nodiscard]] std::span<const iovec> sink() const noexcept { return sink_vectors_; }

  [[nodiscard]] Moment now() const noexcept { return now_; }
  Moment read_clock() noexcept;
  // Whether a consumer is polling so busily that deadlines are met within microseconds.
  [[nodiscard]] bool attended() const noexcept { return parked_.load(std::memory_order_relaxed); }
  void remind(Client& client, Moment moment) noexcept;
  // With `urgent`, the progress thread reports it even if the source is only polled.
  void publish(NetSource& source, Outlet& outlet, bool urgent) noexcept;

  // Takes in what libfabric has completed since it was last given something.
  void settle() noexcept;
  // A receive is posted late, perhaps to an endpoint that has ended meanwhile.
  void doubt_events() noexcept { events_stale_ = true; }
  // Takes in what has arrived, too.
  void catch_up() noexcept;

  // A consumer that posts one request after another reads the sockets as often as a poller does, although it
  // finds its completions without polling. A request from a peer ends such a stream.
  void note_post(Moment start, const NetSource& requests, const NetSource& receives) noexcept;
  void end_stream() noexcept { posts_ = 0; }

 private:
  friend NetSource;

  void poll(const NetSource& source) noexcept;
  void run(unsigned rounds, bool eager_to_return) noexcept;
  size_t read_completions() noexcept;
  [[nodiscard]] bool events_due() const noexcept;
  void read_events() noexcept;
  void expire(Moment moment) noexcept;
  [[nodiscard]] Client* client_of(void* context) const noexcept;

  void park() noexcept;
  void unpark() noexcept;
  [[nodiscard]] bool poller_is_active() const noexcept;
  void serve(bool woken) noexcept;
  void tick() noexcept;
  void deliver() noexcept;

  static void acknowledge_at_exit() noexcept;

  Owned<fid_fabric> fabric_;
  Owned<fid_domain> domain_;
  EventQueue events_;
  Owned<fid_cq> completions_;
  // Nothing is bound to this one. Its descriptor is readable when a socket needs attention, and unlike that
  // of a queue in use costs no system call per completion.
  Owned<fid_cq> alarm_;
  int alarm_descriptor_;

  std::mutex mutex_;
  std::atomic<unsigned> contenders_{0};
  const NetSource* collector_ = nullptr;

  KeyTable keys_;
  std::unordered_map<LinkId, Client*> clients_;
  LinkId last_id_ = 0;
  std::unique_ptr<std::byte[]> sink_;
  std::array<iovec, Loan::most_pieces> sink_vectors_{};

  Moment now_{};
  Moment events_read_{};
  bool events_stale_ = false;
  bool unsettled_ = false;  // There may be completions that no descriptor announces.
  LooseList<Client> reminded_;
  Moment earliest_ = never;
  LooseList<NetSource> undelivered_;

  // While a consumer polls, the progress thread would only compete with it for each message. It then stops
  // watching the sockets, and looks every millisecond whether the consumer has gone.
  std::atomic<bool> parked_{false};
  std::atomic<Moment> last_poll_{};
  // One call that moves a bulk outlasts any pause between polls.
  std::atomic<bool> consumer_inside_{false};
  unsigned polls_ = 0;     // Since the progress thread last took over.
  unsigned arrivals_ = 0;  // Likewise.
  unsigned posts_ = 0;     // In the current stream.
  Moment last_post_{};
  Moment parked_at_{};
  Moment no_parking_until_{};
  Clock::duration parking_penalty_{};
  bool ticking_ = false;

  Watch watch_;
  Timer tick_;
  Task serve_;
  Task deliver_;
  pid_t process_;
  Engine* next_open_ = nullptr;
};

}  // namespace dapple::fabric
