// What a transport implements. It moves bytes and makes connections; objects, keys, queues and events are the
// core's.
//
// Each call names the locks that are held around it:
//   [adapter]  the adapter's mutex, which control calls and all of the reactor's callbacks hold;
//   [queue]    the lock of one EVD, which covers its Source and the work queues that report to it;
//   [all]      the adapter's mutex and the locks of both of an endpoint's queues.
// Locks are taken in that order, and a transport's own come last. Calls that may throw do so with a Failure
// or std::bad_alloc and leave nothing behind. Thread cancellation is held back under [adapter] and in waits,
// but not in posting and dequeuing: there a transport must guard any cancellation point itself.
// The core destroys an object, under [adapter], before anything that it was made from.
#pragma once

#include <dat2/udat.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/acceptor.h"
#include "base/interface.h"
#include "base/lock.h"
#include "base/reactor.h"
#include "dapl/transport/attendance.h"
#include "dapl/transport/diagnosis.h"
#include "dapl/transport/ip_address.h"
#include "dapl/transport/keys.h"
#include "dapl/transport/module.h"
#include "dapl/transport/private_data.h"
#include "dapl/transport/work.h"
#include "dapl/transport/work_queue.h"

namespace dapple {

// ---- Memory ----

// Receives that several links draw on. The core keeps the buffers and the counts.
class SharedQueue : public Interface {
 public:
  // Called under the shared queue's own lock, so it must not call the core. A device queue posts the
  // buffer and later names `token` to WorkQueue::claim_shared; if it is full it returns false, and the core
  // offers again after a claim. A transport that claims on demand returns true and wakes its starved links.
  virtual bool offer(const Work& receive, uint32_t token) noexcept = 0;
  // [queue] For a second transport that serves the same queue: gives up an offered buffer, by its token. If
  // it has none to give, it is asked again after the next offer.
  virtual std::optional<uint32_t> lend() noexcept { return std::nullopt; }
  // [adapter] A hint: the core holds back whatever does not fit.
  virtual void grow(uint32_t /*depth*/) noexcept {}
  // [adapter] Asks for Host::shared_queue_low once fewer than `limit` buffers remain. If the answer is false
  // the core watches the sources instead. A transport that claims as messages arrive, polled or not, says
  // true.
  virtual bool arm_limit(uint32_t limit) noexcept = 0;
  // [adapter] Whether the device has signalled since it was last armed.
  [[nodiscard]] virtual bool limit_reached() const noexcept { return false; }
};

// A protection zone. All calls are [adapter].
class Zone : public Interface {
 public:
  // Gives a region or a binding its keys, just before it enters the KeyTable, whose lock is not held.
  // Keys that another transport has given it stay.
  virtual std::unique_ptr<Publication> publish(Grant& grant) = 0;
  virtual std::unique_ptr<SharedQueue> create_shared_queue(uint32_t depth, uint32_t max_segments) = 0;
  // [queue] Only with DeviceInfo::own_atomics. Has the device carry out an atomic that came by a second
  // transport, and returns the old value. The access has been checked.
  virtual std::optional<uint64_t> apply_atomic(const Work& /*atomic*/) noexcept { return std::nullopt; }
};

// ---- Completions ----

// Reports finished work to the queues of one EVD. All calls are [queue]. The transport may also take the
// EVD's lock itself, from a reactor callback, and finish work: the core wakes whoever waits.
class Source : public Interface {
 public:
  // A consumer is polling: do one batch.
  virtual void poll() noexcept = 0;
  // The same, for a consumer that also polls a faster transport. A source whose polls are dear skips most.
  virtual void poll_sparingly() noexcept { poll(); }
  // The same, for a consumer that has found its EVD empty. The first work to finish may be handed straight to
  // it, which the result then says: see WorkQueue::finish_request. Called only if `hands_over`, a
  // constant.
  virtual bool poll_into(DAT_EVENT& /*event*/) noexcept { return false; }
  [[nodiscard]] virtual bool hands_over() const noexcept { return false; }
  // Reports everything that has finished so far.
  virtual void drain() noexcept = 0;
  // Nobody need be told until the first call. The core never says `absent`. It drains after each change, and
  // says `polling` after each sleep or watch. It cannot promise that polls will come: a transport that relies
  // on them keeps an AttendanceRecord.
  virtual void set_attendance(Attendance attendance) noexcept = 0;

  // What a sleeper sleeps on; both are constant. It wakes when the descriptor is readable, or when the futex
  // word, which the core sets to 1 before set_attendance, is cleared and woken (see `futex_release`). With
  // neither, the transport must finish work from the reactor while there is a sleeper.
  [[nodiscard]] virtual int descriptor() const noexcept { return -1; }
  [[nodiscard]] virtual std::atomic<uint32_t>* futex() noexcept { return nullptr; }
};

// ---- Connections ----

// The core picks the event from this and from the endpoint's state.
enum class Ending {
  closed,       // The peer disconnected, gave up or died.
  broken,       // A transport or protocol error.
  rejected,     // By the peer's consumer.
  refused,      // By the peer's provider.
  no_listener,  // The core tries again for a moment, with a new link, before it reports a refusal.
  unreachable,
};

// The endpoint, as its link sees it.
class LinkOwner : public Interface {
 public:
  // [adapter], with no EVD lock. Receives that finish earlier are held back until then.
  virtual void established(PrivateData reply) noexcept = 0;
  // Any locks; `reason` needs [adapter]. The first call counts. The core halts and destroys the link later.
  virtual void ended(Ending ending, PrivateData reason = {}) noexcept = 0;
  // Any locks. Says why, ahead of `ended` or WorkQueue::fail, in place of a line in the log. The first call
  // counts, and the core has a cause for a link that gives none. With Ending::closed it marks a peer that
  // went without disconnecting.
  virtual void explain(const Cause& cause) noexcept = 0;

  // Runs a step that may throw. If it does, that is the explanation, and the caller must end the link.
  template <class Body>
  [[nodiscard]] bool attempt(const char* step, Body&& body) noexcept {
    try {
      body();
      return true;
    } catch (const Failure& failure) {
      explain(Cause::of(step, failure));
    } catch (const std::bad_alloc&) {
      explain(Cause::of_error(step, "", ENOMEM));
    }
    return false;
  }
};

// Everything here outlives the link. The two sources, and so the two locks, may be the same.
struct LinkSpec {
  LinkOwner& owner;
  Zone& zone;
  Scope scope;
  WorkQueue& requests;  // Empty.
  WorkQueue& receives;  // May already hold work, which the new link takes up.
  Source& request_source;
  Source& receive_source;
  SharedQueue* shared;    // Or null.
  uint32_t receive_zone;  // A shared queue's buffers may belong to another than the link's.
  uint32_t reads_in;
  uint32_t reads_out;
};

// One connection attempt and, if it succeeds, the connection. Made and destroyed under [all].
class Link : public Interface {
 public:
  // [queue] `work` has just been posted, as number posted() - 1. Requests come only after `established`.
  // Work may finish within the call. Suppressed requests may be reported late, but not so late that the queue
  // fills with them.
  virtual void start_request(const Work& work) noexcept = 0;
  virtual void start_receive(const Work& work) noexcept = 0;
  // [queue] A short cut for a plain send or RDMA write of one segment, offered while the request queue is
  // empty. Returning true says that it is already complete; otherwise it is posted in the usual way.
  [[nodiscard]] virtual bool has_short_cuts() const noexcept { return false; }
  virtual bool send_at_once(const Segment& /*data*/, bool /*solicited*/) noexcept { return false; }
  virtual bool write_at_once(const Segment& /*data*/, const DAT_RMR_TRIPLET& /*target*/) noexcept {
    return false;
  }
  // [queue] Have even the suppressed requests posted so far reported soon.
  virtual void expedite() noexcept {}
  // [all] Ends the connection without waiting for the peer, stops all use of posted buffers, and reports
  // what did finish, failures included. The core flushes the rest and destroys the link. A send that was
  // reported as successful must still reach the peer's queue.
  virtual void halt() noexcept = 0;
  [[nodiscard]] virtual uint16_t local_port() const noexcept { return 0; }

  // [adapter], perhaps with no EVD lock. They may change during the link's life.
  [[nodiscard]] virtual LinkFacts facts() const noexcept { return {}; }
  // [adapter] What keeps it from being established, now that the client's timeout has expired.
  [[nodiscard]] virtual Cause delay() const noexcept {
    return {while_awaiting_answer, "run datstat --stuck on the peer's host", "no answer came in time"};
  }

  // Whatever else is to last until the link is established or destroyed.
  std::unique_ptr<Interface> companion;
};

// Where datagrams can be sent, as Work::datagram names it. Made and destroyed under [adapter].
class Destination : public Interface {
 public:
  [[nodiscard]] virtual void* address_handle() const noexcept = 0;
  [[nodiscard]] virtual uint32_t queue_number() const noexcept = 0;
};

// A handshake in which two datagram links learn each other's address. Destruction abandons it.
class Exchange : public Interface {};

// [adapter], with no EVD lock, and never from the call that made the exchange. Either may destroy it.
class ExchangeOwner : public Interface {
 public:
  virtual void resolved(std::unique_ptr<Destination> destination, PrivateData data) noexcept = 0;
  virtual void failed(Ending ending, PrivateData reason) noexcept = 0;
};

// What a peer asks of a listener. All calls are [adapter]. It outlives its listener, and destroying it
// unanswered refuses the peer.
class ConnectionRequest : public Interface {
 public:
  [[nodiscard]] virtual Remote remote() const noexcept = 0;
  [[nodiscard]] virtual PrivateData private_data() const noexcept = 0;
  // [all] If it throws, this stays valid. A peer that has gone is reported through `ended`.
  virtual std::unique_ptr<Link> accept(const LinkSpec& spec, PrivateData reply) = 0;
  virtual void reject(PrivateData reason) noexcept = 0;

  // If so, it is accepted with `answer` instead. If that throws, this stays valid.
  [[nodiscard]] virtual bool for_datagrams() const noexcept { return false; }
  virtual std::unique_ptr<Exchange> answer(Link& /*link*/, ExchangeOwner& /*owner*/, PrivateData /*reply*/) {
    return nullptr;
  }
};

class ListenerOwner : public Interface {
 public:
  // [adapter] May destroy the connection request at once, but never the listener.
  virtual void arrived(std::unique_ptr<ConnectionRequest> connection_request) noexcept = 0;
};

// Destruction stops listening.
class Listener : public Interface {};

// A listener that has a socket to itself.
class SocketListener final : public Listener, Acceptor {
 public:
  using Acceptor::Acceptor;
};

// ---- The adapter ----

struct DeviceInfo {
  std::string name;
  std::string vendor;
  uint32_t hardware_version = 0;
  uint64_t firmware_version = 0;
  Address address;

  uint32_t max_endpoints = 0;
  uint32_t max_evds = 0;
  uint32_t max_evd_length = 0;
  uint32_t max_zones = 0;
  uint32_t max_regions = 0;
  uint64_t max_region_size = 0;
  uint32_t max_queue_depth = 0;
  uint32_t max_segments = 0;  // At most `most_segments`.
  uint32_t max_read_segments = 0;
  uint32_t max_message_size = 0;
  uint32_t max_reads_in = 0;
  uint32_t max_reads_out = 0;
  uint32_t max_connect_data = 0;  // Private data on connect, which is what clients are told.
  uint32_t max_accept_data = 0;
  uint32_t max_reject_data = 0;
  uint32_t mtu = 0;

  // Zero or false where the device lacks the feature; the core then answers DAT_MODEL_NOT_SUPPORTED.
  uint32_t max_windows = 0;
  bool one_link_windows = false;
  bool invalidation = false;
  uint32_t max_shared_queues = 0;
  uint32_t max_shared_depth = 0;
  bool sharing_across_zones = true;  // A link may draw on a shared queue of another zone.
  bool atomics = false;
  bool immediate_data = false;
  bool zero_based = false;
  bool datagrams = false;

  bool read_sinks_need_remote_write = false;  // As on iWARP.
  bool own_atomics = false;                   // They are not atomic against the processor's.
  bool pins_memory = false;                   // Regions count against the locked-memory limit.
  // For the log: what carries the data, and why it has this address. A string constant.
  const char* choice = "";

  // Named provider attributes, beyond those that the core derives from the fields above.
  std::vector<std::pair<std::string, std::string>> attributes;
};

// The adapter, as its device sees it. The reactor's thread starts after the device is made, and is joined
// before the device is destroyed.
class Host : public Interface {
 public:
  virtual Reactor& reactor() noexcept = 0;
  virtual KeyTable& keys() noexcept = 0;
  // [adapter], with no EVD lock. A port came down or, if `fatal`, the device failed.
  virtual void device_failed(bool fatal) noexcept = 0;
  // [adapter], with no EVD lock. See SharedQueue::arm_limit.
  virtual void shared_queue_low() noexcept = 0;
};

// All calls are [adapter].
class Device : public Interface {
 public:
  [[nodiscard]] virtual const DeviceInfo& info() const noexcept = 0;
  // Reads a client's address, which is not null, or refuses it. Its size depends on its form.
  [[nodiscard]] virtual DAT_RETURN parse_address(const DAT_SOCK_ADDR* given,
                                                 Address& address) const noexcept {
    return parse_ip_address(given, address);
  }
  virtual std::unique_ptr<Zone> create_zone() = 0;
  // `lock` is the EVD's. `length` is a hint: links make whatever room their queues need.
  virtual std::unique_ptr<Source> create_source(Lock& lock, uint32_t length) = 0;
  // Null if the qualifier is in use.
  virtual std::unique_ptr<Listener> listen(DAT_CONN_QUAL qualifier, ListenerOwner& owner) = 0;
  // [all] Does not wait, and needs no timer: the core halts the link when the client's timeout expires.
  virtual std::unique_ptr<Link> connect(const LinkSpec& spec, const Remote& remote, PrivateData data) = 0;

  // Only with DeviceInfo::datagrams. [all] The link is ready at once, and takes Op::datagram requests.
  virtual std::unique_ptr<Link> create_datagram_link(const LinkSpec& /*spec*/) { return nullptr; }
  // The link outlives the exchange.
  virtual std::unique_ptr<Exchange> resolve(Link& /*link*/, ExchangeOwner& /*owner*/,
                                            const Remote& /*remote*/, PrivateData /*data*/) {
    return nullptr;
  }
};

}  // namespace dapple
