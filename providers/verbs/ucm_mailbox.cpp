#include "providers/verbs/ucm_mailbox.h"

#include <poll.h>
#include <sys/epoll.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/log.h"
#include "providers/verbs/data_path.h"

namespace dapple::verbs::ucm {
namespace {

constexpr uint32_t routing_header = 40;
constexpr uint32_t slot_size = routing_header + longest_message;
constexpr uint32_t longest_datagram = 4096;
constexpr uint32_t most_sends = 64;
// Beyond this many a message is lost, like any other that is resent.
constexpr size_t most_letters = 1 << 16;

uint32_t receive_count(const Port& port, const Tuning& tuning) {
  const auto most = static_cast<uint32_t>(std::min(port.limits.max_qp_wr, port.limits.max_cqe / 2));
  return std::min(tuning.queue_length, most);
}

}  // namespace

Mailbox::Mailbox(const Port& port, const scm::Paths& paths, Reactor& reactor, const Tuning& tuning,
                 in_addr host, Reader reader)
    : port_{port},
      paths_{paths},
      reader_{std::move(reader)},
      receives_{receive_count(port, tuning)},
      sends_{std::min(receives_, most_sends)},
      pd_{own(ibv_alloc_pd(port.context.get()), "ibv_alloc_pd", DAT_RESOURCE_PROTECTION_DOMAIN)},
      slots_{pd_.get(), size_t{receives_ + sends_} * slot_size + longest_datagram},
      channel_{
          own(ibv_create_comp_channel(port.context.get()), "ibv_create_comp_channel", DAT_RESOURCE_DEVICE)} {
  adopt_event_descriptor(channel_->fd);
  const int entries = std::min(static_cast<int>(std::max(receives_ + sends_, tuning.completion_queue_length)),
                               port.limits.max_cqe);
  cq_ = own(ibv_create_cq(port.context.get(), entries, nullptr, channel_.get(), 0), "ibv_create_cq",
            DAT_RESOURCE_DEVICE);
  ibv_qp_init_attr shape{};
  shape.send_cq = shape.recv_cq = cq_.get();
  shape.cap = {.max_send_wr = sends_,
               .max_recv_wr = receives_,
               .max_send_sge = 1,
               .max_recv_sge = 2,
               .max_inline_data = 0};
  shape.qp_type = IBV_QPT_UD;
  qp_ = own(ibv_create_qp(pd_.get(), &shape), "ibv_create_qp", DAT_RESOURCE_DEVICE);
  paths.start_datagrams([&](ibv_qp_attr& attributes, int mask) {
    if (const int cause = ibv_modify_qp(qp_.get(), &attributes, mask))
      throw_exhausted("ibv_modify_qp", cause, DAT_RESOURCE_DEVICE);
  });
  for (uint32_t slot = 0; slot < receives_; ++slot) {
    if (!post_receive(slot)) throw_exhausted("ibv_post_recv", ENOMEM, DAT_RESOURCE_DEVICE);
  }
  if (const int cause = ibv_req_notify_cq(cq_.get(), 0))
    throw_exhausted("ibv_req_notify_cq", cause, DAT_RESOURCE_DEVICE);

  const bool has_lid = port.state.lid != 0;
  station_ = {port.state.lid, qp_->qp_num,
              std::bit_cast<scm::Gid>(has_lid ? paths.first_gid() : paths.best_gid()),
              has_lid ? in_addr{} : host};
  watch_.emplace(reactor, channel_->fd, EPOLLIN, [this](uint32_t events) {
    serve();
    if ((events & (EPOLLERR | EPOLLHUP)) != 0) watch_.reset();  // The device has gone.
  });
}

Mailbox::~Mailbox() {
  await_device(
      [&] {
        take_completions(false);
        return letters_.empty();
      },
      std::chrono::milliseconds{200});
}

Mailbox::Route Mailbox::route_to(const Station& peer) {
  // Stock's clients pass on no GID with a LID.
  const bool by_gid = peer.lid == 0 || (paths_.is_global() && !port_.is_ethernet() && peer.gid != scm::Gid{});
  if (routes_until_tidying_-- == 0) {
    std::erase_if(routes_, [](const auto& entry) { return entry.second.expired(); });
    routes_until_tidying_ = routes_.size() + 64;
  }
  std::weak_ptr<ibv_ah>& known = routes_[{peer.lid, by_gid ? peer.gid : scm::Gid{}}];
  if (Route route = known.lock()) return route;

  scm::Message place;
  place.lid = peer.lid;
  place.gid = peer.gid;
  ibv_ah_attr path = paths_.route_to(place);
  path.is_global = by_gid ? 1 : 0;
  Route route = Owned<ibv_ah>{ibv_create_ah(pd_.get(), &path)};
  if (!route) log(Level::warning, "there is no path to the ucm peer with LID %u: %m", peer.lid);
  known = route;
  return route;
}

std::byte* Mailbox::place_of(uint32_t slot) const noexcept {
  return slots_.data() + size_t{slot} * slot_size;
}

// A datagram that did not fit would stop the queue pair.
bool Mailbox::post_receive(uint32_t slot) noexcept {
  std::array segments{
      ibv_sge{reinterpret_cast<uintptr_t>(place_of(slot)), slot_size, slots_.key()},
      ibv_sge{reinterpret_cast<uintptr_t>(place_of(receives_ + sends_)), longest_datagram, slots_.key()}};
  ibv_recv_wr request{slot, nullptr, segments.data(), segments.size()};
  ibv_recv_wr* refused = nullptr;
  return ibv_post_recv(qp_.get(), &request, &refused) == 0;
}

void Mailbox::send(const Route& route, const Message& message) noexcept {
  if (!route || letters_.size() >= most_letters) return;
  try {
    letters_.push_back({route, message});
  } catch (const std::bad_alloc&) {
    return log(Level::warning, "no memory for a ucm message");
  }
  post_letters();
}

void Mailbox::post_letters() noexcept {
  while (in_device_ < sends_ && in_device_ < letters_.size()) {
    const Letter& letter = letters_[in_device_];
    std::array<std::byte, scm::longest_message> buffer;
    const std::span<const std::byte> bytes = encode(letter.message, buffer);
    const uint32_t slot = receives_ + next_slot_;
    std::ranges::copy(bytes, place_of(slot));
    ibv_sge segment{reinterpret_cast<uintptr_t>(place_of(slot)), static_cast<uint32_t>(bytes.size()),
                    slots_.key()};
    ibv_send_wr request{};
    request.wr_id = slot;
    request.sg_list = &segment;
    request.num_sge = 1;
    request.opcode = IBV_WR_SEND;
    request.send_flags = IBV_SEND_SIGNALED;
    request.wr.ud = {letter.route.get(), letter.message.destination_queue_number, datagram_key};
    ibv_send_wr* refused = nullptr;
    if (const int cause = ibv_post_send(qp_.get(), &request, &refused)) {
      log(Level::warning, "the driver refused a ucm message with error %d", cause);
      letters_.erase(letters_.begin() + in_device_);
      continue;
    }
    ++in_device_;
    next_slot_ = (next_slot_ + 1) % sends_;
  }
}

void Mailbox::read(uint32_t slot, uint32_t length) noexcept {
  Message message;
  const char* problem = length < routing_header || length > slot_size
                            ? "a datagram of the wrong size"
                            : decode({place_of(slot) + routing_header, length - routing_header}, message);
  post_receive(slot);
  if (problem != nullptr) return log(Level::warning, "a ucm peer sent %s", problem);
  (void)guarded([&] {
    reader_(message);
    return DAT_RETURN{DAT_SUCCESS};
  });
}

// Returns whether there may be more.
bool Mailbox::take_completions(bool reading) noexcept {
  std::array<ibv_wc, batch_size> batch;
  const int count = std::max(ibv_poll_cq(cq_.get(), batch_size, batch.data()), 0);
  for (const ibv_wc& wc : std::span{batch}.first(static_cast<size_t>(count))) {
    const auto slot = static_cast<uint32_t>(wc.wr_id);
    const bool failed = wc.status != IBV_WC_SUCCESS && wc.status != IBV_WC_WR_FLUSH_ERR;
    if (failed) log(Level::error, "ucm's queue pair: %s", ibv_wc_status_str(wc.status));
    if (slot < receives_) {
      if (reading && wc.status == IBV_WC_SUCCESS) read(slot, wc.byte_len);
      if (failed) post_receive(slot);
      continue;
    }
    letters_.pop_front();
    --in_device_;
    if (failed) {  // That has stopped the send queue.
      ibv_qp_attr attributes{};
      attributes.qp_state = IBV_QPS_RTS;
      ibv_modify_qp(qp_.get(), &attributes, IBV_QP_STATE);
    }
  }
  post_letters();
  return count == batch_size;
}

// What was in the CQ when it was armed is bounded, and anything later brings another notification. So a storm
// does not keep the adapter's mutex from the consumer.
void Mailbox::serve() noexcept {
  ibv_cq* cq = nullptr;
  void* unused = nullptr;
  if (ibv_get_cq_event(channel_.get(), &cq, &unused) == 0) ibv_ack_cq_events(cq, 1);
  ibv_req_notify_cq(cq_.get(), 0);
  for (uint32_t taken = 0; taken <= receives_ + sends_ && take_completions(true);) taken += batch_size;
}

void Mailbox::serve_within(Clock::duration patience) noexcept {
  pollfd notification{channel_->fd, POLLIN, 0};
  const auto wait = std::chrono::ceil<std::chrono::milliseconds>(std::max(patience, Clock::duration{}));
  poll(&notification, 1, static_cast<int>(wait.count()));
  serve();
}

}  // namespace dapple::verbs::ucm
