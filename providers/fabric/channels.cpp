#include "providers/fabric/channels.h"

#include <sched.h>

#include <algorithm>

#include "base/fork.h"
#include "base/log.h"
#include "providers/net/random.h"

namespace dapple::fabric {
namespace {

using namespace std::chrono_literals;

// How often a poller makes a system call for the notes, and looks for channels that can sleep or end.
constexpr auto note_interval = 50us;
constexpr auto survey_interval = 1ms;
constexpr auto hurry_time = 2ms;

}  // namespace

// Tokens begin anywhere, so that letters to an earlier holder of the port's name find no channel.
Channels::Channels(Owned<fi_info> provider)
    : provider_{std::move(provider)},
      name_{std::string{"dapple-fabric on "} + provider_->fabric_attr->prov_name},
      last_token_{net::random_value<uint32_t>()} {
  open_port();
}

void Channels::open_port() {
  if (port_) return;
  const NoFork no_fork;
  port_ = std::make_unique<Port>(*provider_, static_cast<Port::Owner&>(*this));
}

void Channels::drop_port() noexcept {
  const NoFork no_fork;
  port_.reset();
}

net::BulkRules Channels::bulk_rules() const noexcept {
  return {
      .most_bytes = static_cast<uint32_t>(std::min<size_t>(net::most_bulk, provider_->ep_attr->max_msg_size)),
      .most_pieces = 1,
      .probe = Probe::long_ends};
}

std::unique_ptr<net::Carrier> Channels::create_carrier(net::Session& session, net::CarrierOwner& owner) {
  if (by_token_.empty() && std::exchange(littered_, false)) drop_port();
  open_port();
  while (by_token_.contains(++last_token_)) {
  }
  auto channel = std::make_unique<Channel>(*this, last_token_, session, owner);
  by_token_.emplace(last_token_, channel.get());
  return channel;
}

// ---- Progress ----

void Channels::letter_came(Parcel& letter) noexcept {
  const auto found = by_token_.find(letter.envelope.channel);
  if (found == by_token_.end()) return port_->drop_bulk(letter);
  found->second->letter_came(letter);
}

void Channels::finished(Parcel& parcel) noexcept {
  const auto found = by_token_.find(parcel.owner);
  if (found == by_token_.end()) return port_->recycle(parcel);
  found->second->finished(parcel);
}

void Channels::wake(Channel& channel) noexcept {
  if (!channel.awake_hook_.is_linked()) awake_.push_back(channel);
}

void Channels::schedule(Channel& channel) noexcept {
  wake(channel);
  if (!channel.ready_hook_.is_linked()) ready_.push_back(channel);
}

void Channels::hurry() noexcept { hurry_until_ = Clock::now() + hurry_time; }

bool Channels::advance(Moment now, Look look) noexcept {
  bool any = false;
  if (look == Look::thorough || now - sockets_read_ >= note_interval) {
    sockets_read_ = now;
    any = sockets_.dispatch();
  }
  any = (port_ && port_->progress()) || any;
  if (!ready_.empty()) {
    const Moment arrived = Clock::now();
    decltype(ready_) due;
    due.swap(ready_);
    while (!due.empty()) {
      Channel& channel = due.front();
      due.pop_front();
      channel.take_input(arrived);
      channel.end_if_due(arrived);
      channel.owner_.review();
    }
  }
  if (look == Look::thorough || now - surveyed_ >= survey_interval) survey(Clock::now());
  return any;
}

void Channels::survey(Moment now) noexcept {
  surveyed_ = now;
  for (auto channel = awake_.begin(); channel != awake_.end();) {
    channel = channel->stays_awake(now) ? std::next(channel) : awake_.erase(channel);
  }
  if (hurry_until_ && (now >= hurry_until_ || std::ranges::none_of(awake_, &Channel::is_in_a_hurry)))
    hurry_until_.reset();
  if (tend_until_ && now >= tend_until_) tend_until_.reset();
}

net::Medium::Need Channels::need() const noexcept {
  if (hurry_until_) return Need::at_once;
  return awake_.empty() && ready_.empty() && !tend_until_ ? Need::nothing : Need::a_tick;
}

void Channels::progress_while_waiting() noexcept {
  sockets_.dispatch();
  if (!port_->progress()) sched_yield();
  const Moment now = Clock::now();
  for (Channel& channel : awake_) {
    if (!channel.is_working()) continue;
    if (channel.session_.held()) channel.session_.expire(now);
    channel.take_input(now);
    channel.transmit();
    schedule(channel);
  }
  hurry();
}

// ---- Memory ----

void Channels::admit(const Grant& region) {
  open_port();
  (void)port_->descriptor_of(region);
}

// A channel that has a bulk is awake. Waiting only adds channels to the end of that list.
void Channels::withdraw(const Grant& grant) noexcept {
  for (Channel& channel : awake_) channel.withdraw(grant);
  if (port_) port_->forget(grant);
}

void Channels::close_port() noexcept {
  log(Level::error,
      "a peer has stalled in a long transfer whose memory is being taken back; libfabric can only stop it by "
      "closing its endpoint, which breaks all connections of this adapter");
  for (const auto& [token, channel] : by_token_) channel->lose_port();
  drop_port();
}

void Channels::note_closing(bool peer_is_gone, Clock::duration tending_time) noexcept {
  littered_ = littered_ || peer_is_gone;
  tend_until_ = std::max(tend_until_.value_or(Moment{}), Clock::now() + tending_time);
}

}  // namespace dapple::fabric
