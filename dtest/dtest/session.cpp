#include "dtest/dtest/session.h"

#include <endian.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <numeric>
#include <thread>

#include "dtest/common/pattern.h"

namespace dapple::tool::dtest {
namespace {

using namespace std::chrono_literals;

constexpr size_t announcement_count = 3;
constexpr size_t announcement_size = sizeof(DAT_RMR_TRIPLET);  // Its fields are big-endian.
constexpr DAT_TIMEOUT connect_timeout = 100'000'000;
constexpr int spare_depth = 8;

// Stock sends and checks `counting` alone. The whole fits the smallest limit of any provider.
struct PrivateData {
  std::array<uint8_t, 48> counting;  // From 1 in a request, from 2 in an accept.
  std::array<char, 3> signature;     // Differs by role, because some providers leave the request's in place.
  uint8_t version;
  uint32_t fingerprint;  // Big-endian.
};
static_assert(sizeof(PrivateData) == 56);

PrivateData private_data_for(Role role, const Settings& settings) {
  constexpr uint8_t version = 1;
  const bool server = role == Role::server;
  PrivateData data{{}, {'D', 'p', server ? 'S' : 'C'}, version, htobe32(settings.fingerprint())};
  std::iota(data.counting.begin(), data.counting.end(), server ? uint8_t{2} : uint8_t{1});
  return data;
}

template <class Value>
std::span<const std::byte> bytes_of(const Value& value) {
  return std::as_bytes(std::span{&value, 1});
}

}  // namespace

void say(const std::string& text) { std::printf("%d%s\n", getpid(), text.c_str()); }

Session::Session(const Settings& wanted, const Adapter& opened, Role side)
    : settings{wanted},
      adapter{opened},
      role{side},
      announcements_{opened, 2 * announcement_count * announcement_size} {
  create_endpoint();
}

void Session::create_endpoint() {
  const int requests =
      static_cast<int>(std::min<int64_t>(int64_t{settings.signal_interval} + spare_depth, INT32_MAX));
  endpoint_.emplace(adapter, adapter.ep_attributes(spare_depth, requests), settings.waiting);
  for (size_t i = announcement_count; i < 2 * announcement_count; ++i) {
    endpoint_->post_receive(announcements_.local(i * announcement_size, announcement_size));
  }
}

void Session::read_private_data(const void* data, DAT_COUNT size) {
  const PrivateData wanted = private_data_for(peer(), settings);
  PrivateData got{};
  if (size > 0) std::memcpy(&got, data, std::min(sizeof got, static_cast<size_t>(size)));
  compare("the private data", bytes_of(got.counting), bytes_of(wanted.counting));
  peer_is_stock_ = got.signature != wanted.signature;
  if (peer_is_stock_) return;
  if (got.version != wanted.version) {
    throw Error{
        format("the other side speaks version %d of the protocol, not %d", got.version, wanted.version)};
  }
  if (got.fingerprint != wanted.fingerprint) {
    throw Error{"the two sides were given different tests: -w, -W, -D, -u, -a, -i, -b and -B must agree"};
  }
}

void Session::accept(DAT_EVD_HANDLE requests) {
  const DAT_EVENT event = expect_event(requests, DAT_CONNECTION_REQUEST_EVENT, connect_timeout);
  DAT_CR_HANDLE request = event.event_data.cr_arrival_event_data.cr_handle;
  // A mismatch is reported after accepting, so that the client sees it too.
  const std::vector<std::byte> theirs = private_data_of(request, sizeof(PrivateData));
  std::this_thread::sleep_for(std::chrono::seconds{settings.accept_delay});
  endpoint_->accept(request, bytes_of(private_data_for(role, settings)));
  read_private_data(theirs.data(), sizeof(PrivateData));
}

void Session::connect(const sockaddr_in6& address, DAT_CONN_QUAL qualifier) {
  const PrivateData mine = private_data_for(role, settings);
  const DAT_TIMEOUT timeout = connect_timeout + settings.accept_delay * 1'000'000;
  // Stock's server sends its greeting before it listens.
  const auto deadline = std::chrono::steady_clock::now() + 2s;
  for (;;) {
    const DAT_EVENT event = endpoint_->try_connect(&address, qualifier, timeout, bytes_of(mine));
    if (event.event_number != DAT_CONNECTION_EVENT_NON_PEER_REJECTED ||
        std::chrono::steady_clock::now() >= deadline) {
      check_event(event, DAT_CONNECTION_EVENT_ESTABLISHED);
      const DAT_CONNECTION_EVENT_DATA& accepted = event.event_data.connect_event_data;
      read_private_data(accepted.private_data, accepted.private_data_size);
      return;
    }
    std::this_thread::sleep_for(20ms);
    create_endpoint();
  }
}

void Session::finish() {
  if (is_server()) {
    endpoint_->await_disconnect(DAT_TIMEOUT_INFINITE);
  } else {
    endpoint_->disconnect();
  }
}

void Session::announce(const Buffer& buffer) {
  const DAT_RMR_TRIPLET own = buffer.remote();
  const DAT_RMR_TRIPLET wire{htobe64(own.virtual_address), htobe32(settings.size), htobe32(own.rmr_context)};
  const size_t offset = sent_++ * announcement_size;
  std::memcpy(&announcements_.bytes()[offset], &wire, sizeof wire);
  endpoint_->post_send(announcements_.local(offset, sizeof wire));
}

DAT_RMR_TRIPLET Session::await_announcement() {
  endpoint_->await_receive();
  DAT_RMR_TRIPLET wire{};
  std::memcpy(&wire, &announcements_.bytes()[(announcement_count + received_++) * sizeof wire], sizeof wire);
  const DAT_RMR_TRIPLET theirs{be64toh(wire.virtual_address), be32toh(wire.segment_length),
                               be32toh(wire.rmr_context)};
  if (theirs.segment_length != settings.size) {
    throw Error{format("the other side's buffer has %u bytes, not %u: -b must agree", theirs.segment_length,
                       settings.size)};
  }
  if (settings.verbose) {
    say(format(" Received RMR from remote: r_iov: r_key_ctx=%x,va=%" PRIx64 ",len=0x%x", theirs.rmr_context,
               static_cast<uint64_t>(theirs.virtual_address), theirs.segment_length));
  }
  return theirs;
}

uint32_t Session::await_immediate() {
  ++received_;
  return endpoint_->await_immediate(settings.size);
}

}  // namespace dapple::tool::dtest
