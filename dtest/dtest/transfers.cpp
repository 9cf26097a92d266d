#include <algorithm>
#include <array>
#include <chrono>
#include <cinttypes>
#include <cstring>
#include <string_view>
#include <thread>
#include <vector>

#include "dtest/common/pattern.h"
#include "dtest/common/stopwatch.h"
#include "dtest/dtest/tests.h"

namespace dapple::tool::dtest {
namespace {

using namespace std::literals;
using Bytes = std::vector<std::byte>;

constexpr size_t read_count = 4;
constexpr uint32_t message_count = 100;
constexpr uint32_t immediate_data = 0x7777;
// Each message starts this much further into the source, so that no two are alike.
constexpr size_t message_shift = 64;
// Messages are compared in batches of about this size, with the clock stopped.
constexpr size_t batch_bytes = 16 << 20;

// What stock puts at the start of a buffer that it expects to be overwritten.
constexpr std::string_view stock_placeholder = "blah, blah, blah\n\0"sv;

std::string name_of(Role role) { return role == Role::server ? "server" : "client"; }

// Stock prints the start of what arrives, so data begins with a C string.
std::string label(Role owner, const char* operation) {
  return name_of(owner) + " RDMA " + operation + " data..." + '\0';
}

void put(Bytes& bytes, size_t offset, std::string_view text) {
  if (offset < bytes.size())
    std::memcpy(&bytes[offset], text.data(), std::min(text.size(), bytes.size() - offset));
}

// Stock stores some texts without waiting for transfers to finish, so each of their bytes may or may not
// show.
void allow(Bytes& wanted, std::span<const std::byte> got, std::string_view text) {
  for (size_t i = 0; i < std::min(text.size(), wanted.size()); ++i) {
    if (got[i] == static_cast<std::byte>(text[i])) wanted[i] = got[i];
  }
}

bool provider_lists_reads(const DAT_PROVIDER_ATTR& provider) {
  const std::span attributes{provider.provider_specific_attr,
                             static_cast<size_t>(provider.num_provider_specific_attr)};
  return std::any_of(attributes.begin(), attributes.end(), [](const DAT_NAMED_ATTR& attribute) {
    return std::string_view{attribute.name} == "DAT_IB_RDMA_READ" &&
           std::string_view{attribute.value} == "TRUE";
  });
}

class Transfers {
 public:
  explicit Transfers(Session& session);

  void run();

 private:
  [[nodiscard]] bool writes(Role role) const { return role == Role::client || !settings_.one_way; }
  [[nodiscard]] size_t source_size() const { return size_ + message_count * message_shift; }
  [[nodiscard]] Bytes written_by(Role role, bool stock) const;
  [[nodiscard]] Bytes offered_by(Role role) const;
  void show(const char* which) const;

  void stream_writes(DAT_RMR_TRIPLET remote);
  DAT_RMR_TRIPLET write(DAT_RMR_TRIPLET remote);
  void check_written();
  void read(DAT_RMR_TRIPLET remote);
  void check_read();
  void exchange_messages();
  void check_message(uint32_t number, std::span<const std::byte> got, const Bytes& peer_source) const;

  Session& session_;
  const Settings& settings_;
  Endpoint& endpoint_;
  const size_t size_;
  const bool with_immediate_;
  const bool with_reads_;
  Buffer source_;   // Of writes and messages.
  Buffer landing_;  // Of the peer's writes, then of our reads.
  Buffer offered_;  // To the peer's reads. Stock reuses its landing buffer, which makes its reads race.
};

Transfers::Transfers(Session& session)
    : session_{session},
      settings_{session.settings},
      endpoint_{session.endpoint()},
      size_{settings_.size},
      with_immediate_{settings_.test == Test::write_only &&
                      session.adapter.attributes.extension_supported == DAT_EXTENSION_IB},
      with_reads_{settings_.test == Test::everything && provider_lists_reads(session.adapter.provider)},
      source_{session.adapter, source_size()},
      landing_{session.adapter, size_},
      offered_{session.adapter, with_reads_ ? size_ : 0} {
  std::ranges::copy(written_by(session.role, false), source_.bytes().begin());
  if (with_reads_) std::ranges::copy(offered_by(session.role), offered_.bytes().begin());
  // Page faults would count as transfer time.
  fill_solid(landing_.bytes(), 0);
}

void Transfers::run() {
  session_.announce(landing_);
  const DAT_RMR_TRIPLET readable = write(session_.await_announcement());
  if (with_reads_) {
    read(readable);
    exchange_messages();
  } else if (settings_.test == Test::everything) {
    say(" The adapter does not list RDMA reads: reads and messages are left out");
  }
  session_.finish();
}

Bytes Transfers::written_by(Role role, bool stock) const {
  Bytes bytes(size_, std::byte{'b'});
  if (!stock) fill_pattern(bytes, static_cast<uint64_t>(role));
  const std::string text = label(role, "write");
  put(bytes, 0, text);
  if (with_immediate_) {
    put(bytes, text.size() - 1, format("rdma writes completed == %u", settings_.burst) + '\0');
    bytes.back() = static_cast<std::byte>(settings_.burst - 1);
  }
  return bytes;
}

Bytes Transfers::offered_by(Role role) const {
  Bytes bytes(size_);
  fill_pattern(bytes, 2 + static_cast<uint64_t>(role));
  put(bytes, 0, label(role, "read"));
  return bytes;
}

void Transfers::show(const char* which) const {
  const auto* text = reinterpret_cast<const char*>(landing_.bytes().data());
  say(format(" %s %s buffer contains: %.*s", session_.is_server() ? "SERVER:" : "CLIENT:", which,
             static_cast<int>(size_), text));
}

void Transfers::stream_writes(DAT_RMR_TRIPLET remote) {
  const std::array segments{source_.local(0, size_)};
  for (uint32_t number = 1; number <= settings_.burst; ++number) {
    const Endpoint::Signal signal{number % settings_.signal_interval == 0};
    if (with_immediate_ && number == settings_.burst) {
      endpoint_.post_write_immediate(segments, remote, immediate_data, signal);
    } else {
      endpoint_.post_write(segments, remote, signal);
    }
    endpoint_.await_all_requests();
  }
}

// Returns the buffer that the peer offers for reading.
DAT_RMR_TRIPLET Transfers::write(DAT_RMR_TRIPLET remote) {
  say(with_immediate_ ? " RDMA WRITE IMM DATA with SEND MSG" : " RDMA WRITE DATA with SEND MSG");
  const Stopwatch watch;
  if (writes(session_.role)) stream_writes(remote);
  if (with_immediate_ && writes(session_.peer())) {
    if (const uint32_t data = session_.await_immediate(); data != immediate_data) {
      throw Error{format("data mismatch: the immediate data is 0x%x, not 0x%x", data, immediate_data)};
    }
  }
  if (!session_.is_server()) session_.announce(offered_);
  const DAT_RMR_TRIPLET readable = session_.await_announcement();
  if (session_.is_server()) session_.announce(offered_);
  const double elapsed = watch.microseconds();

  if (writes(session_.peer())) check_written();
  if (writes(session_.role)) {
    const uint64_t count = uint64_t{settings_.burst} * (settings_.one_way ? 1 : 2);
    const double each = elapsed / static_cast<double>(count);
    say(format(": RDMA write (%s): Total=%6.2f usec, itime=%6.2f us, poll=%" PRIu64 ", %" PRIu64
               " x %zu, %4.2f MB/sec",
               settings_.one_way ? "uni-direction" : "bi-direction", elapsed, each, endpoint_.empty_polls(),
               count, size_, static_cast<double>(size_) / each));
  }
  return readable;
}

void Transfers::check_written() {
  Bytes wanted = written_by(session_.peer(), session_.peer_is_stock());
  const bool ends_unsignalled = settings_.burst % settings_.signal_interval != 0;
  if (session_.peer_is_stock() && ends_unsignalled) allow(wanted, landing_.bytes(), stock_placeholder);
  compare("the RDMA write", landing_.bytes(), wanted);
  show("RDMA write");
}

void Transfers::read(DAT_RMR_TRIPLET remote) {
  say(" RDMA READ DATA with SEND MSG");
  endpoint_.await_all_requests();
  std::array<double, read_count> times{};
  std::array<uint64_t, read_count> polls{};
  double total = 0;
  for (size_t i = 0; i < read_count; ++i) {
    fill_solid(landing_.bytes(), 0xee);
    const uint64_t polls_before = endpoint_.empty_polls();
    const Stopwatch watch;
    endpoint_.post_read(std::array{landing_.local()}, remote);
    endpoint_.await_request();
    total += times[i] = watch.microseconds();
    polls[i] = endpoint_.empty_polls() - polls_before;
    check_read();
  }
  show("RCV RDMA read");
  for (size_t i = 0; settings_.times && i < read_count; ++i) {
    say(format(": RDMA read:   Total=%10.2f usec,   %zu bursts, itime=%10.2f usec, pc=%" PRIu64, total,
               read_count, times[i], polls[i]));
  }
}

void Transfers::check_read() {
  Bytes wanted;
  if (!session_.peer_is_stock()) {
    wanted = offered_by(session_.peer());
  } else {
    if (writes(session_.role)) {
      wanted = written_by(session_.role, false);
    } else {
      wanted.assign(size_, std::byte{'a'});
      put(wanted, 0, stock_placeholder);
    }
    allow(wanted, landing_.bytes(), label(session_.peer(), "read"));
  }
  compare("the RDMA read", landing_.bytes(), wanted);
}

void Transfers::exchange_messages() {
  say(" PING DATA with SEND MSG");
  constexpr uint64_t seed = 4;
  Bytes peer_source(source_size());
  fill_pattern(peer_source, seed + static_cast<uint64_t>(session_.peer()));
  fill_pattern(source_.bytes(), seed + static_cast<uint64_t>(session_.role));

  // One slot more than a batch, for the message that may arrive while the batch is compared.
  const auto batch = static_cast<uint32_t>(std::clamp<size_t>(batch_bytes / size_, 1, message_count));
  const Buffer inbox{session_.adapter, (batch + 1) * size_};
  fill_solid(inbox.bytes(), 0);
  const auto slot = [&](uint32_t number) { return number % (batch + 1) * size_; };
  const auto send = [&](uint32_t number) {
    endpoint_.await_all_requests();
    endpoint_.post_send(source_.local(number * message_shift, size_));
  };

  endpoint_.post_receive(inbox.local(slot(0), size_));
  session_.announce(offered_);
  session_.await_announcement();
  // Stock posts its receives only now, and pauses as long. On iWARP an early send breaks the connection.
  if (session_.peer_is_stock()) std::this_thread::sleep_for(std::chrono::seconds{1});

  double elapsed = 0;
  for (uint32_t first = 0; first < message_count; first += batch) {
    const uint32_t end = std::min(first + batch, message_count);
    const Stopwatch watch;
    for (uint32_t number = first; number < end; ++number) {
      if (!session_.is_server()) send(number);
      endpoint_.await_receive();
      if (number + 1 < message_count) endpoint_.post_receive(inbox.local(slot(number + 1), size_));
      if (session_.is_server()) send(number);
    }
    elapsed += watch.microseconds();
    for (uint32_t number = first; number < end; ++number) {
      check_message(number, inbox.bytes(slot(number), size_), peer_source);
    }
  }
  say_ping_pong("Message", message_count, settings_.size, elapsed);
}

void Transfers::check_message(uint32_t number, std::span<const std::byte> got,
                              const Bytes& peer_source) const {
  const std::string what = format("message %u", number);
  if (!session_.peer_is_stock()) {
    compare(what, got, std::span{peer_source}.subspan(number * message_shift, size_));
    return;
  }
  // Stock sets only the first byte. The rest of its first message is what it read from us.
  Bytes wanted = number == 0 ? offered_by(session_.role) : Bytes(1);
  wanted.front() = session_.is_server() ? std::byte{0x55} : std::byte{0xaa};
  compare(what, got, wanted);
}

}  // namespace

void run_transfers(Session& session) { Transfers{session}.run(); }

}  // namespace dapple::tool::dtest
