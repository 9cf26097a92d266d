// The byte stream of dapple-net, with the test as the peer: it chooses where packets end, and when to read.
#include <unistd.h>

#include <cstring>
#include <fstream>

#include "providers/net/greeting.h"
#include "test/net/network.h"

namespace dapple::test {
namespace {

using net::Frame;
using net::Kind;
using Stream = OwnNetwork;

template <class Value>
std::string bytes_of(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string contents(const Buffer& buffer) {
  return {reinterpret_cast<const char*>(buffer.data), buffer.size};
}

Frame aimed_at(Kind kind, const Buffer& target) {
  return {.kind = kind,
          .length = static_cast<uint32_t>(target.size),
          .key = target.remote_key,
          .address = target.remote().virtual_address};
}

// An endpoint of `side` that is connected to a plain socket.
class ScriptedPeer {
 public:
  explicit ScriptedPeer(Side& side, uint64_t identity = 0) : ScriptedPeer{side, side.listen(), identity} {}

  // The next request as bytes: bulks of those lengths, and then the rest of the payload inline.
  std::string request(Frame frame, const std::string& payload, std::initializer_list<uint32_t> bulks = {}) {
    std::string bytes;
    frame.flags = net::prompt;
    frame.sequence = requests_++;
    for (const uint32_t length : bulks) {
      frame.bulk_length = length;
      bytes += bytes_of(frame) + payload.substr(frame.offset, length);
      frame.offset += length;
    }
    frame.bulk_length = 0;
    frame.inline_length = static_cast<uint16_t>(payload.size() - frame.offset);
    return bytes + bytes_of(frame) + payload.substr(frame.offset);
  }

  // Reads until every request has succeeded. Returns the payload of the answers.
  [[nodiscard]] std::string await_success() const {
    std::string answers;
    for (Frame frame; frame.acknowledged != requests_;) {
      std::memcpy(&frame, socket.read_exactly(sizeof frame).data(), sizeof frame);
      require(frame.kind == Kind::acknowledgement || frame.kind == Kind::answer, "nothing is turned down");
      answers += socket.read_exactly(size_t{frame.inline_length} + frame.bulk_length);
    }
    return answers;
  }

  Endpoint endpoint;
  RawSocket socket;
  net::Greeting answer;

 private:
  ScriptedPeer(Side& side, const Listener& listener, uint64_t identity)
      : endpoint{side.endpoint()}, socket{RawSocket::connect(listener.address)} {
    net::Greeting greeting;
    greeting.qualifier = listener.address.qualifier;
    greeting.identity = identity;
    greeting.medium.assign(std::as_bytes(std::span{std::string_view{"dapple-net"}}));
    socket.write(bytes_of(greeting));
    ok(endpoint.accept(listener.next_request()));
    std::memcpy(&answer, socket.read_exactly(sizeof answer).data(), sizeof answer);
    socket.write(bytes_of(Frame{}));
    endpoint.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
  }

  uint32_t requests_ = 0;
};

// Sends every kind of frame, in packets that end at `cuts`, and checks all that they do.
void play_in_packets(ScriptedPeer& peer, const Buffer& memory, const std::vector<size_t>& cuts,
                     size_t& length) {
  const Buffer short_message = memory.slice(0, 5);
  const Buffer long_message = memory.slice(16, 60);
  const Buffer short_write = memory.slice(80, 21);
  const Buffer long_write = memory.slice(112, 50);
  const Buffer counter = memory.slice(168, 8);
  std::string text;
  for (Random random{cuts.front()}; text.size() < long_message.size;)
    text += static_cast<char>(1 + random.below(255));
  const auto send = [](const Buffer& to) {
    return Frame{.kind = Kind::send, .length = static_cast<uint32_t>(to.size)};
  };
  const auto text_for = [&](const Buffer& buffer) { return text.substr(0, buffer.size); };

  std::string script = peer.request(send(short_message), text_for(short_message));
  script += peer.request(aimed_at(Kind::write, long_write), text_for(long_write), {42});
  script += bytes_of(Frame{});
  script += peer.request(aimed_at(Kind::fetch_add, counter), bytes_of(net::Operands{7, 0}));
  script += peer.request(send(long_message), text_for(long_message), {1, 30});
  script += peer.request(aimed_at(Kind::write, short_write), text_for(short_write));
  script += peer.request(aimed_at(Kind::read, long_write), {});
  length = script.size();

  memory.clear();
  ok(peer.endpoint.receive(short_message, 1));
  ok(peer.endpoint.receive(long_message, 2));
  size_t start = 0;
  for (const size_t cut : cuts) {
    if (cut >= length) break;
    peer.socket.write(script.substr(start, cut - start));
    expect_empty(peer.endpoint.requests);  // The adapter reads that packet before there is another.
    start = cut;
  }
  peer.socket.write(script.substr(start));

  ASSERT_EQ(peer.await_success(), std::string(8, '\0') + text_for(long_write));
  peer.endpoint.expect_receive(1, short_message.size);
  peer.endpoint.expect_receive(2, long_message.size);
  ASSERT_EQ(counter.word(), 7U);
  counter.clear();
  for (const Buffer& buffer : {short_message, long_message, short_write, long_write}) {
    ASSERT_EQ(contents(buffer), text_for(buffer));
    buffer.clear();
  }
  ASSERT_TRUE(memory.is_clear());
}

TEST_F(Stream, FramesMayBeSplitAndJoinedAtEveryOffset) {
  Side side;
  ScriptedPeer peer{side};
  const Buffer memory = side.buffer(256);
  size_t length = 1;
  for (size_t cut = 1; cut <= length; ++cut) {
    ASSERT_NO_FATAL_FAILURE(play_in_packets(peer, memory, {cut}, length)) << "cut at " << cut;
  }
  for (size_t step = 1; step <= 2 * sizeof(Frame); ++step) {
    std::vector<size_t> cuts;
    for (size_t cut = step; cut < length; cut += step) cuts.push_back(cut);
    ASSERT_NO_FATAL_FAILURE(play_in_packets(peer, memory, cuts, length)) << "packets of " << step;
  }
}

TEST_F(Stream, AnEarlyAcknowledgementCountsOnlyFromTheSameAdapter) {
  Side side;
  const ScriptedPeer target{side, 1};
  const ScriptedPeer sibling{side, 1};
  ScriptedPeer stranger{side, 2};
  const Buffer memory = side.buffer(8);
  const std::string early =
      bytes_of(Frame{.kind = Kind::early_acknowledgement, .sequence = 1, .key = target.answer.connection});
  ok(target.endpoint.send(memory, 1));
  ok(target.endpoint.send(memory, 2));

  stranger.socket.write(early + stranger.request(aimed_at(Kind::write, memory), std::string(8, 'x')));
  (void)stranger.await_success();
  expect_empty(target.endpoint.requests);
  sibling.socket.write(early);
  target.endpoint.expect_request(1);
  expect_empty(target.endpoint.requests);

  // The connection's own frames, which it overtook.
  target.socket.write(bytes_of(Frame{.acknowledged = 0}) + bytes_of(Frame{.acknowledged = 2}));
  target.endpoint.expect_request(2);
  expect_empty(target.endpoint.connection);
}

size_t resident_bytes() {
  size_t size = 0;
  size_t resident = 0;
  std::ifstream{"/proc/self/statm"} >> size >> resident;
  return resident * static_cast<size_t>(getpagesize());
}

// It is owed 256 MiB of answers and as much of sends, and itself sends 32 MiB that nobody takes.
TEST_F(Stream, APeerThatNeverReadsFillsTheQueueAndNothingElse) {
  constexpr size_t size = 4 << 20;
  Side side;
  ScriptedPeer peer{side};
  const Buffer source = side.filled(size, 1);
  const std::string payload(net::most_inline, 'x');
  const std::string flood = bytes_of(Frame{.kind = Kind::send,
                                           .inline_length = net::most_inline,
                                           .sequence = net::most_unanswered,
                                           .length = net::most_inline}) +
                            payload;
  const size_t before = resident_bytes();

  uint64_t posted = 0;
  DAT_RETURN code = DAT_SUCCESS;
  while ((code = peer.endpoint.send(source, posted)) == DAT_SUCCESS) ASSERT_LT(++posted, 1000U);
  refused(code, DAT_INSUFFICIENT_RESOURCES);
  for (uint32_t read = 0; read < net::most_unanswered; ++read) {
    peer.socket.write(peer.request(aimed_at(Kind::read, source), {}));
  }
  for (size_t sent = 0; sent < 8 * size; sent += flood.size()) peer.socket.write(flood);
  expect_quiet(peer.endpoint.connection);
  EXPECT_LT(resident_bytes(), before + size);

  ok(peer.endpoint.disconnect());
  for (uint64_t id = 0; id < posted; ++id) peer.endpoint.expect_request(id, DAT_DTO_ERR_FLUSHED);
}

TEST_F(Stream, MoreReadsThanAgreedBreakTheConnection) {
  Side side;
  ScriptedPeer peer{side};
  const Buffer source = side.buffer(8);
  std::string reads;
  for (uint32_t read = 0; read <= net::most_unanswered; ++read)
    reads += peer.request(aimed_at(Kind::read, source), {});
  peer.socket.write(reads);
  peer.endpoint.expect(DAT_CONNECTION_EVENT_BROKEN);
}

TEST_F(Stream, ASourceThatIsFreedBehindAFullSocketIsNotReadAgain) {
  constexpr size_t size = 48 << 20;
  Side side;
  ScriptedPeer peer{side};
  const Buffer source = side.buffer(size);
  ok(peer.endpoint.send(source, 1));
  ok(dat_lmr_free(source.lmr));
  std::memset(source.data, 's', size);

  size_t heard = 0;
  for (std::string bytes; !(bytes = peer.socket.read(1 << 20)).empty(); heard += bytes.size()) {
    ASSERT_EQ(bytes.find("ssssssss"), std::string::npos);
  }
  EXPECT_LT(heard, size);
  peer.endpoint.expect_request(1, DAT_DTO_ERR_LOCAL_PROTECTION);
  peer.endpoint.expect(DAT_CONNECTION_EVENT_BROKEN);
}

}  // namespace
}  // namespace dapple::test
