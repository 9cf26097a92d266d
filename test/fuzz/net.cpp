// The network protocol's greetings and frames. The input plays the peer, the carrier and the consumer of one
// session, whose memory is on the heap, where the sanitizer sees any access beyond a grant.
#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "base/memory.h"
#include "providers/net/greeting.h"
#include "providers/net/session.h"

namespace dapple::net {
namespace {

void insist(bool condition) {
  if (!condition) std::abort();
}

constexpr uint32_t region_size = 40'000;
constexpr std::byte pattern{0x5a};
constexpr uint32_t own_zone = 1;
constexpr uint32_t other_zone = 2;

class TestQueue final : public WorkQueue {
 public:
  static constexpr uint32_t capacity = 8;
  static constexpr uint32_t segment_limit = 6;

  TestQueue() {
    storage_ = reinterpret_cast<std::byte*>(slots_.data());
    posted_ = finished_ = origin_ = UINT32_MAX - 2;
    mask_ = capacity - 1;
    stride_ = sizeof(Slot);
    depth_ = capacity;
    max_segments_ = segment_limit;
  }

  struct Slot {
    Work work;
    std::array<Segment, segment_limit> segments;
  };
  Slot& append() { return *reinterpret_cast<Slot*>(slot(posted_++)); }
  void retire(uint32_t count) {
    insist(count <= outstanding());
    finished_ += count;
  }

 private:
  // A session leaves all three to its link.
  bool claim_shared(uint32_t /*token*/) noexcept override { std::abort(); }
  void finish_in_general(DAT_DTO_COMPLETION_STATUS /*status*/, Arrival /*arrival*/) noexcept override {
    std::abort();
  }
  void notify() noexcept override { std::abort(); }

  std::array<Slot, capacity> slots_{};
};

class Trial final : Neighbour::Connection {
 public:
  explicit Trial(FuzzedDataProvider& input) : input_{input} {
    constexpr uint32_t everything = local_read | local_write | remote_read | remote_write | remote_atomic;
    for (size_t index = 0; index < grants_.size(); ++index) {
      Binding& grant = grants_[index];
      grant.publication = std::make_unique<Publication>();
      grant.key = static_cast<uint32_t>(index + 1);
      grant.zone = index == foreign ? other_zone : own_zone;
      if (index == window) {
        grant.extent = {grants_[open].extent.address + 8, 100, remote_read | remote_write};
        grant.region = &grants_[open];
        grant.window = &window_;
        table_.add_binding(grant);
        table_.bind(grant);
      } else {
        memory_[index].assign(region_size, pattern);
        grant.extent = {address_of(memory_[index].data()), region_size,
                        index == read_only ? local_read | remote_read : everything};
        if (index == zero_based) grant.extent.shift = grant.extent.address;
        table_.add_region(grant);
      }
    }
    neighbour_.connections[1] = this;
    session_.meet(neighbour_, 1);
  }

  ~Trial() override {
    session_.closed();
    table_.end_binding(grants_[window]);
    for (Grant& region : std::span{grants_}.first(window)) table_.end_region(region);
    const std::vector<std::byte> untouched(region_size, pattern);
    for (const size_t index : {read_only, foreign}) {
      insist(std::memcmp(memory_[index].data(), untouched.data(), region_size) == 0);
    }
  }

  void run() {
    for (int steps = 0; steps < 200 && input_.remaining_bytes() != 0 && !session_.over(); ++steps) {
      switch (number(0, 9)) {
        case 0: post_request(); break;
        case 1: post_receive(); break;
        case 2: transmit(); break;
        case 3: session_.expire(now_ += std::chrono::milliseconds{2}); break;
        case 4: free_region(); break;
        case 5: take_farewell(); break;
        case 6: land_bulk(); break;
        default: invent_input(); break;
      }
      offer_input();
      collect();
    }
  }

 private:
  enum Place : size_t { open, zero_based, read_only, foreign, window, places };

  uint32_t number(uint32_t lowest, uint32_t highest) {
    return input_.ConsumeIntegralInRange(lowest, highest);
  }

  // Mostly small, so that fields often agree with each other.
  uint32_t size() {
    const uint32_t choice = number(0, 255);
    if (choice < 200) return choice % 20;
    return choice < 250 ? number(0, region_size + 8) : input_.ConsumeIntegral<uint32_t>();
  }

  uint64_t address_in(size_t place, uint32_t offset) const {
    return (place == zero_based ? 0 : grants_[place].extent.address) + offset;
  }

  void acknowledged_early(uint32_t sequence) noexcept override {
    (void)session_.requester().acknowledge(sequence);
  }

  const Work& append(TestQueue& queue, Op op) {
    TestQueue::Slot& slot = queue.append();
    slot.work = {};
    slot.work.op = op;
    slot.work.flags = input_.ConsumeIntegral<uint8_t>();
    slot.work.segment_count = static_cast<uint16_t>(number(0, TestQueue::segment_limit));
    for (Segment& segment : std::span{slot.segments}.first(slot.work.segment_count)) {
      // A small send is read even if its key is wrong, so the consumer keeps to memory that stays.
      const size_t place = op == Op::receive ? number(open, window) : number(read_only, foreign);
      const uint32_t length = 1 + size() % region_size;
      segment = {address_in(op == Op::read ? open : place, 0), length,
                 grants_[op == Op::read ? open : place].key};
      slot.work.length += length;
    }
    return slot.work;
  }

  void post_request() {
    if (requests_.outstanding() == TestQueue::capacity) return;
    session_.post(append(requests_, static_cast<Op>(number(0, static_cast<uint32_t>(Op::bind)))), now_);
  }

  void post_receive() {
    if (receive_queue_.outstanding() == TestQueue::capacity) return;
    append(receive_queue_, Op::receive);
    receives_.posted();
    session_.look_for_receive();
  }

  // The outbox stays full until the next time, as it does before a full socket.
  void transmit() {
    Outbox& outbox = session_.outbox();
    for (const Pieces::Piece& piece : outbox.bulk().all()) {
      const std::vector<std::byte> copy(piece.data, piece.data + piece.length);
    }
    outbox.clear();
    if (session_.compose()) insist(outbox.frames().size() + outbox.closing_frame().size() <= most_batch);
  }

  void free_region() {
    const size_t place = number(open, zero_based);
    if (place == open) table_.end_binding(grants_[window]);
    table_.end_region(grants_[place]);
    keys_.probe().forget();
    if (session_.outbox().bulk().rests_on(grants_[place])) session_.disown_bulk();
    memory_[place] = std::vector<std::byte>{};
  }

  Frame invent_frame() {
    Frame frame{.kind = static_cast<Kind>(number(0, 13)), .flags = input_.ConsumeIntegral<uint8_t>()};
    frame.acknowledged = size();
    frame.sequence = size();
    frame.offset = size();
    frame.bulk_length = size();
    frame.inline_length = static_cast<uint16_t>(size());
    frame.length = frame.end_offset() + size() - (frame.is_atomic() ? 8 : 0);
    frame.value = size();
    frame.key = number(1, places);
    frame.address = address_in(frame.key - 1, size());
    return frame;
  }

  void invent_input() {
    if (number(0, 7) == 7) {
      const std::vector<std::byte> noise = input_.ConsumeBytes<std::byte>(number(0, 255));
      stream_.insert(stream_.end(), noise.begin(), noise.end());
      return;
    }
    const Frame frame = invent_frame();
    const Bytes header = std::as_bytes(std::span{&frame, 1});
    stream_.insert(stream_.end(), header.begin(), header.end());
    if (input_.ConsumeBool()) return;
    stream_.resize(stream_.size() + frame.inline_length + std::min(frame.bulk_length, region_size));
  }

  // Any part of what has come, in a block of its own size so that reading beyond it is seen.
  void offer_input() {
    const size_t length = stream_.size() - std::min<size_t>(size(), stream_.size());
    const std::vector<std::byte> part(stream_.data(), stream_.data() + length);
    const size_t taken = session_.take(part, now_);
    insist(taken <= length);
    insist(session_.over() || session_.held() || length - taken < sizeof(Frame) + most_inline);
    stream_.erase(stream_.begin(), stream_.begin() + static_cast<ptrdiff_t>(taken));
    session_.plan_acknowledgement(input_.ConsumeBool());
  }

  void land_bulk() {
    if (session_.bulk_left() == 0) return;
    if (number(0, 7) == 7) return session_.fail_bulk();
    if (Pieces place; session_.find_bulk(place)) {
      insist(place.length() == session_.bulk_left());
      for (const Pieces::Piece& piece : place.all()) std::memset(piece.data, 0, piece.length);
    }
    session_.bulk_arrived(number(1, session_.bulk_left()), now_);
  }

  void take_farewell() {
    if (number(0, 7) == 7) session_.take_farewell(invent_frame());
  }

  void collect() {
    Requester& requester = session_.requester();
    while (!session_.over() && requester.bind_is_due()) requester.bound();
    requests_.retire(requester.succeeded() - requests_.finished());
    insist(!requester.failure() || requests_.outstanding() != 0);

    while (!filled_.empty()) {
      const FilledReceive receive = filled_.pop();
      insist(receive.op == Op::write_immediate || receive.length <= receive_queue_.oldest().length);
      receive_queue_.retire(1);
    }
    insist(!session_.responder().receive_failure() || receive_queue_.outstanding() != 0);
  }

  FuzzedDataProvider& input_;
  std::array<std::vector<std::byte>, window> memory_;
  std::array<Binding, places> grants_;  // All but the last serve as regions.
  Window window_;
  KeyTable table_;
  Locator keys_{table_};
  TestQueue requests_;
  TestQueue receive_queue_;
  Neighbour neighbour_;
  FilledReceives filled_;
  Receives receives_{receive_queue_, own_zone, nullptr, filled_, {}};
  Session session_{keys_, {own_zone, 1}, requests_, receives_, {.most_bytes = region_size, .most_pieces = 2}};

  Moment now_{};
  std::vector<std::byte> stream_;  // From the peer, and not yet taken.
};

}  // namespace
}  // namespace dapple::net

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace dapple::net;
  std::vector<std::byte> heard(std::min(size, sizeof(Greeting)));
  std::copy_n(reinterpret_cast<const std::byte*>(data), heard.size(), heard.begin());
  dapple::Cause objection;
  (void)judge_greeting(heard, "dapple-net", objection);
  // The same bytes, behind a preamble that is right.
  Greeting greeting{Verdict::connection_request, "dapple-net"};
  const auto fields = std::as_writable_bytes(std::span{&greeting, 1}).subspan(offsetof(Greeting, verdict));
  std::copy_n(heard.begin(), std::min(heard.size(), fields.size()), fields.begin());
  if (judge_greeting(std::as_bytes(std::span{&greeting, 1}), "dapple-net", objection) == Heard::whole) {
    insist(greeting.data.view().size() <= most_greeting_data && greeting.carrier_name.is_sound());
  }

  FuzzedDataProvider input{data, size};
  Trial{input}.run();
  return 0;
}
