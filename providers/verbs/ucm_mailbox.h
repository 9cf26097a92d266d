// ucm's management queue pair: it sends and receives datagrams, and promises nothing about them.
#pragma once

#include <deque>
#include <functional>
#include <map>

#include "providers/verbs/own_pages.h"
#include "providers/verbs/scm_path.h"
#include "providers/verbs/ucm_tuning.h"
#include "providers/verbs/ucm_wire.h"

namespace dapple::verbs::ucm {

// Everything is [adapter].
class Mailbox {
 public:
  using Route = Shared<ibv_ah>;
  using Reader = std::function<void(const Message&)>;

  // `host` is for `Station::host`. Throws a Failure.
  Mailbox(const Port& port, const scm::Paths& paths, Reactor& reactor, const Tuning& tuning, in_addr host,
          Reader reader);
  // Lets what has been sent leave first.
  ~Mailbox();

  [[nodiscard]] const Station& station() const noexcept { return station_; }
  // Null if there is no path.
  Route route_to(const Station& peer);
  void send(const Route& route, const Message& message) noexcept;
  // For when the progress thread has gone: does its work once, after waiting at most that long for some.
  void serve_within(Clock::duration patience) noexcept;

 private:
  struct Letter {
    Route route;  // It must last until the send has finished.
    Message message;
  };

  void serve() noexcept;
  bool take_completions(bool reading) noexcept;
  void read(uint32_t slot, uint32_t length) noexcept;
  bool post_receive(uint32_t slot) noexcept;
  void post_letters() noexcept;
  [[nodiscard]] std::byte* place_of(uint32_t slot) const noexcept;

  const Port& port_;
  const scm::Paths& paths_;
  Reader reader_;
  uint32_t receives_;
  uint32_t sends_;
  Owned<ibv_pd> pd_;
  OwnPages slots_;  // For receives, for sends, and then for the rest of any datagram that is too long.
  std::map<std::pair<uint16_t, scm::Gid>, std::weak_ptr<ibv_ah>> routes_;
  size_t routes_until_tidying_ = 0;
  std::deque<Letter> letters_;
  uint32_t in_device_ = 0;  // The first letters.
  uint32_t next_slot_ = 0;
  Owned<ibv_comp_channel> channel_;
  Owned<ibv_cq> cq_;
  Owned<ibv_qp> qp_;
  Station station_;
  std::optional<Watch> watch_;
};

}  // namespace dapple::verbs::ucm
