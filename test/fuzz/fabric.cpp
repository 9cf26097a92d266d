// dapple-net's greetings and frames. The input plays both the peer and the consumer of one session, whose
// memory is on the heap, where the sanitizer sees any access beyond a grant.
#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "base/memory.h"
#include "providers/fabric/session.h"

namespace dapple::fabric {
namespace {

void insist(bool condition) {
  if (!condition) std::abort();
}

constexpr uint32_t region_size = 40'000;
constexpr std::byte pattern{0x5a};
const std::array<int, 2> zones{};
const auto* const own_zone = reinterpret_cast<const Zone*>(zones.data());
const auto* const other_zone = reinterpret_cast<const Zone*>(&zones[1]);

class TestQueue : public WorkQueue {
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
  std::array<Slot, capacity> slots_{};
};

class Trial final : Carrier {
 public:
  explicit Trial(FuzzedDataProvider& input) : input_{input} {
    constexpr uint32_t everything = local_read | local_write | remote_read | remote_write | remote_atomic;
    for (size_t index = 0; index < grants_.size(); ++index) {
      Grant& grant = grants_[index];
      grant.key = static_cast<uint32_t>(index + 1);
      grant.zone = index == foreign ? other_zone : own_zone;
      if (index == window) {
        grant.extent = {grants_[open].extent.address + 8, 100, remote_read | remote_write};
        grant.region = &grants_[open];
      } else {
        memory_[index].assign(region_size, pattern);
        grant.extent = {address_of(memory_[index].data()), region_size,
                        index == read_only ? local_read | remote_read : everything, index == zero_based};
      }
      keys_.insert(grant);
    }
    session_.start();
  }

  ~Trial() override {
    session_.closed();
    for (Grant& grant : grants_) {
      insist(grant.loans == 0);
      keys_.erase(grant);
    }
    const std::vector<std::byte> untouched(region_size, pattern);
    for (const size_t index : {read_only, foreign}) {
      insist(std::memcmp(memory_[index].data(), untouched.data(), region_size) == 0);
    }
  }

  void run() {
    for (int steps = 0; steps < 200 && input_.remaining_bytes() != 0 && !session_.over(); ++steps) {
      switch (number(0, 7)) {
        case 0: post_request(); break;
        case 1: post_receive(); break;
        case 2: finish_send(); break;
        case 3: session_.expire(now_ += std::chrono::milliseconds{2}); break;
        case 4: free_region(); break;
        default: deliver(); break;
      }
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

  void send(std::span<const iovec> message) noexcept override {
    sends_.emplace_back(message.begin(), message.end());
  }
  void send_both(std::span<const iovec> first, std::span<const iovec> second) noexcept override {
    send(first);
    send(second);
  }
  void receive(std::span<const iovec> into) noexcept override {
    insist(receive_.empty() && into.size() <= Loan::most_pieces);
    receive_.assign(into.begin(), into.end());
  }
  void skip() noexcept override {
    static std::array<std::byte, most_bulk> sink;
    receive_ = {{sink.data(), sink.size()}};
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
    session_.retry(now_);
  }

  void finish_send() {
    if (sends_.empty()) return;
    for (const iovec& piece : sends_.front()) {
      const auto* const start = static_cast<const std::byte*>(piece.iov_base);
      const std::vector<std::byte> copy(start, start + piece.iov_len);
    }
    sends_.erase(sends_.begin());
    session_.sent();
  }

  void free_region() {
    const size_t place = number(open, zero_based);
    if (place == open) keys_.erase(grants_[window]);
    keys_.erase(grants_[place]);
    if (session_.lends(grants_[place])) return session_.recall(grants_[place]);
    memory_[place] = std::vector<std::byte>{};
  }

  std::vector<std::byte> invent_frames() {
    std::vector<std::byte> message;
    for (uint32_t count = number(1, 3); count != 0; --count) {
      Frame frame{.kind = static_cast<Kind>(number(0, 12)), .flags = input_.ConsumeIntegral<uint8_t>()};
      frame.acknowledged = size();
      frame.sequence = size();
      frame.offset = size();
      frame.bulk_length = size();
      frame.inline_length = static_cast<uint16_t>(size());
      frame.length = frame.end_offset() + size() - (frame.is_atomic() ? 8 : 0);
      frame.value = size();
      frame.key = number(1, places);
      frame.address = address_in(frame.key - 1, size());
      const Bytes header = std::as_bytes(std::span{&frame, 1});
      message.insert(message.end(), header.begin(), header.end());
      message.resize(message.size() + frame.inline_length);
      bulk_length_ = frame.bulk_length;
    }
    return message;
  }

  void deliver() {
    if (receive_.empty()) return;
    std::vector<std::byte> message;
    if (number(0, 7) == 7) {
      message = input_.ConsumeBytes<std::byte>(number(0, 255));
    } else if (bulk_length_ != 0) {
      message.resize(std::min(std::exchange(bulk_length_, 0), most_bulk));
    } else {
      message = invent_frames();
    }
    size_t length = 0;
    for (const iovec& piece : std::exchange(receive_, {})) {
      const size_t part = std::min(piece.iov_len, message.size() - length);
      std::copy_n(message.data() + length, part, static_cast<std::byte*>(piece.iov_base));
      length += part;
    }
    session_.received(length, now_, input_.ConsumeBool());
  }

  void collect() {
    Requester& requester = session_.requester();
    while (!session_.over() && requester.bind_is_due()) session_.bound();
    requests_.retire(requester.succeeded() - requests_.finished());
    insist(!requester.failure() || requests_.outstanding() != 0);

    std::array<Receives::Finished, Receives::most_finished> finished;
    for (const Receives::Finished& receive : std::span{finished}.first(receives_.collect(finished))) {
      insist(receive.op == Op::write_immediate || receive.length <= receive_queue_.oldest().length);
      receive_queue_.retire(1);
    }
    insist(!session_.responder().receive_failure() || receive_queue_.outstanding() != 0);
  }

  FuzzedDataProvider& input_;
  std::array<std::vector<std::byte>, window> memory_;
  std::array<Grant, places> grants_;
  KeyTable keys_{{}};
  TestQueue requests_;
  TestQueue receive_queue_;
  Receives receives_{receive_queue_, own_zone, nullptr, {}};
  Session session_{*this, keys_, {own_zone, 1}, requests_, receives_};

  Moment now_{};
  std::vector<std::vector<iovec>> sends_;
  std::vector<iovec> receive_;
  uint32_t bulk_length_ = 0;
};

}  // namespace
}  // namespace dapple::fabric

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace dapple::fabric;
  if (const auto message = GreetingMessage::parse(std::as_bytes(std::span{data, size}))) {
    insist(message->size() <= size && std::memcmp(&*message, data, message->size()) == 0);
  }
  FuzzedDataProvider input{data, size};
  Trial{input}.run();
  return 0;
}
