#include "providers/fabric/port.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

#include <algorithm>
#include <cstring>

#include "base/failure.h"
#include "base/memory.h"
#include "providers/fabric/process_state.h"
#include "providers/net/succeeds.h"

namespace dapple::fabric {
namespace {

using net::succeeds;
using Role = Parcel::Role;

constexpr size_t letter_stride = 16 * 1024;
static_assert(most_letter <= letter_stride);
constexpr size_t receives_wanted = 2 * size_t{window};
// A bulk that a dead peer announced never comes, so beyond this many the oldest is given up.
constexpr size_t most_sinks = 64;
// Removing an address at once could lose the last letters to it, and make the provider connect again.
constexpr size_t most_idle_addresses = 32;
constexpr size_t longest_name = 128;

template <class Object, class Open>
Owned<Object> opened(const char* call, Open open) {
  Object* object = nullptr;
  check(open(&object), call);
  return Owned<Object>{object};
}

void* descriptor_for(const Owned<fid_mr>& registration) noexcept {
  return registration ? fi_mr_desc(registration.get()) : nullptr;
}

}  // namespace

Port::Port(fi_info& provider, Owner& owner) : provider_{provider}, owner_{owner} {
  const KeptSignals signals;
  fi_av_attr table{};
  table.type = provider.domain_attr->av_type;
  fi_cq_attr queue{};
  queue.size = provider.tx_attr->size + provider.rx_attr->size;
  queue.format = FI_CQ_FORMAT_MSG;
  queue.wait_obj = FI_WAIT_NONE;

  fabric_ = opened<fid_fabric>(
      "fi_fabric", [&](auto made) { return library().fabric(provider.fabric_attr, made, nullptr); });
  domain_ = opened<fid_domain>("fi_domain",
                               [&](auto made) { return fi_domain(fabric_.get(), &provider, made, nullptr); });
  table_ = opened<fid_av>("fi_av_open",
                          [&](auto made) { return fi_av_open(domain_.get(), &table, made, nullptr); });
  completions_ = opened<fid_cq>("fi_cq_open",
                                [&](auto made) { return fi_cq_open(domain_.get(), &queue, made, nullptr); });
  endpoint_ = opened<fid_ep>("fi_endpoint",
                             [&](auto made) { return fi_endpoint(domain_.get(), &provider, made, nullptr); });
  check(fi_ep_bind(endpoint_.get(), &table_->fid, 0), "fi_ep_bind");
  check(fi_ep_bind(endpoint_.get(), &completions_->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
  check(fi_enable(endpoint_.get()), "fi_enable");

  std::array<char, longest_name> name{};
  size_t length = name.size();
  check(fi_getname(&endpoint_->fid, name.data(), &length), "fi_getname");
  name_.assign(name.data(), length);

  sink_ = make_area(net::most_bulk);
  grow();
  grow();
  post_receives();
}

// An endpoint cannot close before the registrations that are bound to it.
Port::~Port() {
  if ((provider_.domain_attr->mr_mode & FI_MR_ENDPOINT) == 0) return;
  regions_.clear();
  sink_.registration.reset();
  for (Slab& slab : slabs_) {
    slab.area.registration.reset();
    for (Parcel& parcel : slab.parcels) parcel.stage.registration.reset();
  }
}

// ---- Addresses ----

fi_addr_t Port::hold_address(const std::string& name) {
  const auto [entry, is_new] = addresses_.try_emplace(name);
  Address& address = entry->second;
  if (is_new) {
    // The provider knows how long a name is, and the peer's may be too short.
    std::array<char, 2 * longest_name> padded{};
    name.copy(padded.data(), longest_name);
    if (fi_av_insert(table_.get(), padded.data(), 1, &address.handle, 0, nullptr) != 1) {
      addresses_.erase(entry);
      throw Failure{bare(DAT_INVALID_ADDRESS), Step::address, "libfabric refuses the peer's address"};
    }
  } else if (address.holders == 0) {
    --idle_addresses_;
  }
  ++address.holders;
  return address.handle;
}

void Port::release_address(const std::string& name) noexcept {
  Address& address = addresses_.find(name)->second;
  address.released = ++releases_;
  if (--address.holders != 0 || ++idle_addresses_ <= most_idle_addresses) return;
  const auto oldest = std::ranges::min_element(addresses_, {}, [](const auto& entry) {
    return entry.second.holders == 0 ? entry.second.released : UINT64_MAX;
  });
  fi_av_remove(table_.get(), &oldest->second.handle, 1, 0);
  addresses_.erase(oldest);
  --idle_addresses_;
}

// ---- Memory ----

Owned<fid_mr> Port::enrol(void* start, size_t length, uint64_t access) {
  const int mode = provider_.domain_attr->mr_mode;
  if ((mode & FI_MR_LOCAL) == 0) return nullptr;
  auto registration = opened<fid_mr>("fi_mr_reg", [&](auto made) {
    return fi_mr_reg(domain_.get(), start, length, access, 0, ++next_key_, 0, made, nullptr);
  });
  if ((mode & FI_MR_ENDPOINT) != 0) {
    check(fi_mr_bind(registration.get(), &endpoint_->fid, 0), "fi_mr_bind");
    check(fi_mr_enable(registration.get()), "fi_mr_enable");
  }
  return registration;
}

void* Port::descriptor_of(const Grant& region) {
  if ((provider_.domain_attr->mr_mode & FI_MR_LOCAL) == 0 || region.extent.length == 0) return nullptr;
  auto found = regions_.find(&region);
  if (found == regions_.end()) {
    const bool written = (region.extent.rights & (local_write | remote_write)) != 0;
    Owned<fid_mr> registration =
        enrol(at_address(region.extent.address), region.extent.length, written ? FI_SEND | FI_RECV : FI_SEND);
    found = regions_.emplace(&region, std::move(registration)).first;
  }
  return descriptor_for(found->second);
}

Area Port::make_area(size_t length) {
  Area area{std::make_unique_for_overwrite<std::byte[]>(length), nullptr};
  area.registration = enrol(area.bytes.get(), length, FI_SEND | FI_RECV);
  return area;
}

void Port::grow() {
  Area area = make_area(parcels_per_slab * letter_stride);
  Slab& slab = slabs_.emplace_back();
  slab.area = std::move(area);
  std::byte* bytes = slab.area.bytes.get();
  for (Parcel& parcel : slab.parcels) {
    parcel.context.parcel = &parcel;
    parcel.bytes = std::exchange(bytes, bytes + letter_stride);
    parcel.descriptor = descriptor_for(slab.area.registration);
    spare_.push_back(parcel);
  }
}

// Null if there is no memory. The connections' windows bound how many are in use.
Parcel* Port::take(Role role) noexcept {
  if (spare_.empty() && !succeeds([this] { grow(); })) return nullptr;
  Parcel& parcel = spare_.front();
  spare_.pop_front();
  parcel.role = role;
  parcel.finished = false;
  return &parcel;
}

void Port::recycle(Parcel& parcel) noexcept {
  parcel.unlink();
  parcel.stage.registration.reset();
  parcel.stage.bytes.reset();
  spare_.push_front(parcel);
}

// ---- Posting ----

template <class Post>
int Port::post(Role role, uint32_t owner, const Envelope& envelope, Parcel*& posted, Post call) noexcept {
  Parcel* const parcel = take(role);
  if (parcel == nullptr) return FI_ENOMEM;
  parcel->owner = owner;
  parcel->envelope = envelope;
  int error = FI_ENOMEM;
  (void)succeeds([&] { error = static_cast<int>(-call(*parcel)); });
  if (error == 0) {
    posted = parcel;
  } else {
    recycle(*parcel);
  }
  return error;
}

int Port::send_letter(uint32_t owner, fi_addr_t peer, const Envelope& envelope, Bytes frames) noexcept {
  const size_t length = sizeof envelope + frames.size();
  const bool injected = length <= provider_.tx_attr->inject_size;
  Parcel* posted = nullptr;
  const int error = post(Role::letter_out, owner, envelope, posted, [&](Parcel& letter) {
    std::memcpy(letter.bytes, &envelope, sizeof envelope);
    std::ranges::copy(frames, letter.bytes + sizeof envelope);
    return injected
               ? fi_inject(endpoint_.get(), letter.bytes, length, peer)
               : fi_send(endpoint_.get(), letter.bytes, length, letter.descriptor, peer, &letter.context);
  });
  if (injected && posted != nullptr) recycle(*posted);
  return error;
}

int Port::send_bulk(uint32_t owner, fi_addr_t peer, const Envelope& announcement, const net::Pieces& pieces,
                    Parcel*& posted) noexcept {
  return post(Role::bulk_out, owner, announcement, posted, [&](Parcel& parcel) {
    const bool empty = pieces.all().empty();
    const net::Pieces::Piece piece =
        empty ? net::Pieces::Piece{parcel.bytes, 0, 0, nullptr} : pieces.all().front();
    return fi_tsend(endpoint_.get(), piece.data, piece.length,
                    empty ? parcel.descriptor : descriptor_of(*piece.region), peer, announcement.bulk_tag(),
                    &parcel.context);
  });
}

int Port::receive_into(Parcel& parcel, const Area& area) noexcept {
  return static_cast<int>(fi_trecv(endpoint_.get(), area.bytes.get(), parcel.envelope.bulk_length,
                                   descriptor_for(area.registration), FI_ADDR_UNSPEC,
                                   parcel.envelope.bulk_tag(), 0, &parcel.context));
}

int Port::receive_bulk(const Envelope& announcement, const net::Pieces& pieces, Parcel*& posted) noexcept {
  return post(Role::bulk_in, announcement.channel, announcement, posted, [&](Parcel& parcel) -> ssize_t {
    if (pieces.all().empty()) return receive_into(parcel, sink_);
    if (pieces.all().size() > std::min(most_pieces, provider_.rx_attr->iov_limit)) {
      parcel.stage = make_area(announcement.bulk_length);
      return receive_into(parcel, parcel.stage);
    }
    std::array<iovec, most_pieces> vectors{};
    std::array<void*, most_pieces> descriptors{};
    size_t count = 0;
    for (const net::Pieces::Piece& piece : pieces.all()) {
      vectors[count] = {piece.data, piece.length};
      descriptors[count++] = descriptor_of(*piece.region);
    }
    // Omni-Path's provider has only the call for one piece.
    if (count == 1) {
      return fi_trecv(endpoint_.get(), vectors[0].iov_base, vectors[0].iov_len, descriptors[0],
                      FI_ADDR_UNSPEC, announcement.bulk_tag(), 0, &parcel.context);
    }
    return fi_trecvv(endpoint_.get(), vectors.data(), descriptors.data(), count, FI_ADDR_UNSPEC,
                     announcement.bulk_tag(), 0, &parcel.context);
  });
}

void Port::cancel(Parcel& receive) noexcept { fi_cancel(&endpoint_->fid, &receive.context); }

// A bulk that nobody receives holds up its sender and, on some providers, every message behind it.
void Port::drop_bulk(Parcel& parcel) noexcept {
  if (parcel.envelope.bulk_length == 0 || parcel.envelope.bulk_length > net::most_bulk)
    return recycle(parcel);
  parcel.unlink();
  parcel.role = Role::sink;
  unposted_sinks_.push_back(parcel);
}

void Port::drop_bulk(const Envelope& announcement) noexcept {
  Parcel* const parcel = take(Role::sink);
  if (parcel == nullptr) return;
  parcel->envelope = announcement;
  drop_bulk(*parcel);
}

void Port::post_receives() noexcept {
  const auto receive = [this](Parcel& letter) {
    return fi_recv(endpoint_.get(), letter.bytes, most_letter, letter.descriptor, FI_ADDR_UNSPEC,
                   &letter.context);
  };
  for (Parcel* posted = nullptr;
       receives_ < receives_wanted && post(Role::letter_in, 0, {}, posted, receive) == 0;) {
    ++receives_;
  }
  while (!unposted_sinks_.empty() && receive_into(unposted_sinks_.front(), sink_) == 0) {
    sinks_.splice(sinks_.end(), unposted_sinks_, unposted_sinks_.begin());
    if (sinks_.size() <= most_sinks) continue;
    cancel(sinks_.front());
    sinks_.pop_front();
  }
}

// ---- Completions ----

void Port::finish(void* context, size_t length, int error) noexcept {
  // An injected letter that fails has no context. Its loss shows when the peer's socket ends.
  if (context == nullptr) return;
  Parcel& parcel = *static_cast<Parcel::Context*>(context)->parcel;
  parcel.finished = true;
  parcel.error = error;
  parcel.length = length;
  if (parcel.role == Role::sink) return recycle(parcel);
  if (parcel.role != Role::letter_in) return owner_.finished(parcel);
  --receives_;
  if (error != 0 || length < sizeof(Envelope) || length > most_letter) return recycle(parcel);
  std::memcpy(&parcel.envelope, parcel.bytes, sizeof parcel.envelope);
  owner_.letter_came(parcel);
}

// Receives are replaced here and not as they finish, which would hold up the letters.
bool Port::progress() noexcept {
  if (receives_ < receives_wanted || !unposted_sinks_.empty()) post_receives();
  std::array<fi_cq_msg_entry, receives_wanted> entries;
  const ssize_t count = fi_cq_read(completions_.get(), entries.data(), entries.size());
  if (count == -FI_EAVAIL) {
    fi_cq_err_entry failure{};
    if (fi_cq_readerr(completions_.get(), &failure, 0) != 1) return false;
    finish(failure.op_context, 0, std::abs(failure.err));
    return true;
  }
  for (const fi_cq_msg_entry& entry :
       std::span{entries}.first(static_cast<size_t>(std::max<ssize_t>(count, 0)))) {
    finish(entry.op_context, entry.len, 0);
  }
  return count > 0;
}

}  // namespace dapple::fabric
