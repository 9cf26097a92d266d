// Shared memory as a corrupt peer might leave it. The input is a script: calls on a real endpoint, mixed with
// whatever a peer can do to the connection's segment, the EVD's board, its own key table and the socket.
// Work must complete once and in order, memory outside the grants stay as it was, and a neighbour still work.
#include <sys/mman.h>

#include <algorithm>
#include <bit>

#include "test/shm/scripted_peer.h"

namespace dapple::test {
namespace {

constexpr uint32_t page = 4096;
constexpr uint32_t region_size = shm::bulk_size + 16 * page;  // A transfer can fill the ring.

class Script {
 public:
  explicit Script(std::span<const uint8_t> bytes) : bytes_{bytes} {}

  [[nodiscard]] bool over() const { return bytes_.empty(); }

  uint8_t byte() {
    if (over()) return 0;
    const uint8_t first = bytes_.front();
    bytes_ = bytes_.subspan(1);
    return first;
  }
  // Takes one byte for a small number, three for one of a transfer's size, and five for any.
  uint32_t number() {
    const uint8_t first = byte();
    if (first < 0xF0) return first;
    uint32_t value = first < 0xF8 ? first - 0xF0U : 0;
    for (int left = first < 0xF8 ? 2 : 4; left != 0; --left) value = value << 8 | byte();
    return value;
  }
  uint64_t word() {
    const uint64_t low = number();
    return low | uint64_t{number()} << 32;
  }
  Buffer part_of(const Buffer& buffer) {
    const size_t length = number() % (buffer.size + 1);
    return buffer.slice(number() % (buffer.size - length + 1), length);
  }

 private:
  std::span<const uint8_t> bytes_;
};

template <class T>
std::span<std::atomic<uint64_t>> words_of(T& object) {
  return {reinterpret_cast<std::atomic<uint64_t>*>(&object), sizeof object / sizeof(uint64_t)};
}

// What lasts from one input to the next.
struct Stage : TwoSides {
  Stage() {
    require(mprotect(peers_memory + region_size, region_size, PROT_NONE) == 0, "memory can be protected");
    read_only.fill(1);
    connect(neighbours_peer, listener, neighbour);
  }

  Side& side = server_side;
  DAT_EVD_HANDLE receives = side.evd(DAT_EVD_DTO_FLAG);
  DAT_EVD_HANDLE requests = side.evd(transfer_streams);
  Listener listener = side.listen();
  Endpoint neighbour = side.endpoint({.receives = receives, .requests = requests});
  Endpoint neighbours_peer = client_side.endpoint();

  Buffer surroundings = side.buffer(region_size + 2 * page, 0);
  Buffer open = side.enroll(surroundings.data + page, region_size);
  Buffer read_only = side.buffer(page, DAT_MEM_PRIV_REMOTE_READ_FLAG);

  // The peer is in this process, so its keys are kept to this memory, of which the second half faults.
  uint8_t* peers_memory = side.memory(2 * region_size);
  DAT_PZ_HANDLE unused_zone = side.zone();
  std::array<Buffer, 2> peers_regions{side.enroll(peers_memory, region_size, all_rights, unused_zone),
                                      side.enroll(peers_memory, region_size, all_rights, unused_zone)};
  Fd peers_block = shm::create_memory_file("scripted-block", region_size);
  ScriptedPeer peer;
};

class Play {
 public:
  Play(Stage& stage, Script& script) : stage_{stage}, peer_{stage.peer}, script_{script} {
    const uint8_t options = script.byte();
    peer_.greeting.identity.allows_direct_copy = options & 1U;
    peer_.greeting.shares_receives = options & 2U;
    if ((options & 4) != 0) srq_ = stage.side.srq(16);
    victim_ = stage.side.endpoint({.receives = stage.receives, .requests = stage.requests, .srq = srq_});
    peer_.connect(stage.listener, victim_);
    for (const Buffer& region : stage.peers_regions) peer_.copy_key(region.remote_key);
    peers_entry(1).allocation = 1;
    peers_entry(1).allocation_start = address_of(stage.peers_memory);
  }

  void step() {
    static constexpr std::array steps{
        &Play::post_receive,     &Play::post_request, &Play::collect,        &Play::sleep,
        &Play::rebind,           &Play::send_small,   &Play::send_fragment,  &Play::send_placement,
        &Play::offer_receive,    &Play::consume,      &Play::spoil_channels, &Play::spoil_rings,
        &Play::spoil_board,      &Play::spoil_key,    &Play::send_message,   &Play::send_ping,
        &Play::send_small_write, &Play::send_share,   &Play::set_ticket,     &Play::skip_turns,
        &Play::poll_steadily,    &Play::answer_share, &Play::keep_up,        &Play::hear_from_neighbour};
    (this->*steps[script_.byte() % steps.size()])();
  }

  void finish() {
    collect();
    peer_.hang_up();
    victim_.expect_end();
    collect();
    expect_empty(victim_.connection);
    require(requests_.completed == requests_.posted, "every request completes");
    require(receives_.completed == receives_.posted || srq_ != DAT_HANDLE_NULL, "every receive completes");
    ok(dat_rmr_free(rmr_));
    ok(dat_ep_free(victim_.handle));
    ok(dat_evd_free(victim_.connection));
    if (srq_ != DAT_HANDLE_NULL) ok(dat_srq_free(srq_));

    require(stage_.surroundings.first(page).is_clear() &&
                stage_.surroundings.from(page + region_size).is_clear() && stage_.read_only.holds(1),
            "memory outside the grants is unchanged");
    // The peer may have wiped the neighbour's mark, which its next message sets again.
    neighbour_sends();
    while (neighbours_.completed != neighbours_.posted) count_receive(poll_event(stage_.receives));
  }

 private:
  struct Tally {
    uint64_t posted = 0;
    uint64_t completed = 0;

    void count(DAT_RETURN code) {
      if (has_type(code, DAT_INSUFFICIENT_RESOURCES)) return;
      ok(code);
      ++posted;
    }
    void count(const DAT_EVENT& event) {
      require(cookie_of(event) == completed++, "work completes in order");
    }
  };

  // ---- The victim ----

  void post_receive() {
    std::array<DAT_LMR_TRIPLET, 2> segments{script_.part_of(stage_.open).local(),
                                            script_.part_of(stage_.open).local()};
    const DAT_DTO_COOKIE id = cookie(receives_.posted);
    receives_.count(srq_ != DAT_HANDLE_NULL ? dat_srq_post_recv(srq_, 2, segments.data(), id)
                                            : dat_ep_post_recv(victim_.handle, 2, segments.data(), id,
                                                               DAT_COMPLETION_DEFAULT_FLAG));
  }

  void post_request() {
    const uint8_t choice = script_.byte();
    const Buffer local = script_.part_of(stage_.open);
    const DAT_RMR_TRIPLET remote = stage_.peers_regions[choice / 8 % 2].from(script_.byte() * 8U).remote();
    const unsigned flags = choice & 16U ? DAT_COMPLETION_BARRIER_FENCE_FLAG : 0;
    const uint64_t id = requests_.posted;
    switch (choice % 8) {
      case 0: return requests_.count(victim_.write(local, remote, id, flags));
      case 1: return requests_.count(victim_.read(local, remote, id, flags));
      case 2: return requests_.count(victim_.write_immediate(local, remote, 1, id, flags));
      case 3: return requests_.count(victim_.fetch_add(stage_.open.first(8), remote, 1, id));
      case 4: return requests_.count(victim_.compare_swap(stage_.open.first(8), remote, 0, 1, id));
      default: return requests_.count(victim_.send(local, id, flags));
    }
  }

  void count_receive(const DAT_EVENT& event) {
    const bool neighbours = event.event_data.dto_completion_event_data.ep_handle == stage_.neighbour.handle;
    require(!neighbours || status_of(event) == DAT_DTO_SUCCESS, "the neighbour gets its message");
    (neighbours ? neighbours_ : receives_).count(event);
  }

  // Only then does the victim trust its peer with work.
  void poll_steadily() {
    for (int polls = 0; polls < 16; ++polls) collect();
  }

  // It is in the peer's process, so the two share their turns.
  void neighbour_sends() {
    ok(stage_.neighbour.receive(Buffer{}, neighbours_.posted));
    neighbours_.count(stage_.neighbours_peer.send(Buffer{}, 1, DAT_COMPLETION_SUPPRESS_FLAG));
  }

  void hear_from_neighbour() {
    if (neighbours_.posted - neighbours_.completed < 32) neighbour_sends();
  }

  void collect() {
    DAT_EVENT event{};
    while (dat_evd_dequeue(stage_.receives, &event) == DAT_SUCCESS) count_receive(event);
    while (dat_evd_dequeue(stage_.requests, &event) == DAT_SUCCESS) requests_.count(event);
  }

  void sleep() {
    const bool inbound = script_.byte() % 2 == 0;
    DAT_EVENT event{};
    DAT_COUNT more = 0;
    if (dat_evd_wait(inbound ? stage_.receives : stage_.requests, 20, 1, &event, &more) == DAT_SUCCESS) {
      inbound ? count_receive(event) : requests_.count(event);
    }
  }

  void rebind() {
    const DAT_LMR_TRIPLET range = script_.part_of(stage_.open).local();
    requests_.count(dat_rmr_bind(rmr_, stage_.open.lmr, &range, as<DAT_MEM_PRIV_FLAGS>(remote_rights),
                                 DAT_VA_TYPE_VA, victim_.handle, cookie(requests_.posted),
                                 DAT_COMPLETION_DEFAULT_FLAG, &window_key_));
  }

  // ---- The peer: messages of the right shape, with any values ----

  // Keys and addresses change from run to run, so the script names them by number.
  DAT_RMR_TRIPLET some_range() {
    const std::array ranges{stage_.open.remote(),
                            stage_.read_only.remote(),
                            stage_.surroundings.remote(),
                            DAT_RMR_TRIPLET{stage_.open.remote().virtual_address, 0, window_key_},
                            stage_.peers_regions[0].remote(),
                            stage_.peers_regions[1].remote()};
    DAT_RMR_TRIPLET range = ranges[script_.byte() % ranges.size()];
    range.virtual_address += static_cast<uint64_t>(static_cast<int32_t>(script_.number()));
    return range;
  }

  void send_small() { peer_.publish(shm::Kind::small_send, script_.byte()); }
  void send_ping() { peer_.publish(shm::Kind::ping); }
  void skip_turns() { peer_.turn += script_.number(); }

  void send_small_write() {
    const DAT_RMR_TRIPLET range = some_range();
    shm::SmallWrite& write = peer_.next_slot().write;
    write.address = range.virtual_address;
    write.key = range.rmr_context;
    write.payload.fill(std::byte{0xFE});
    peer_.publish(shm::Kind::small_write, script_.byte());
  }

  void send_share() {
    const DAT_RMR_TRIPLET initiators = some_range();
    const DAT_RMR_TRIPLET targets = some_range();
    peer_.next_slot().body.share = {.initiator_address = initiators.virtual_address,
                                    .target_address = targets.virtual_address,
                                    .initiator_key = initiators.rmr_context,
                                    .target_key = targets.rmr_context,
                                    .from = script_.number(),
                                    .to = script_.number(),
                                    .op = Op{script_.byte()},
                                    .copied = 0};
    peer_.publish(shm::Kind::share);
  }

  void set_ticket() {
    peer_.segment().channels[script_.byte() % 2].ticket += script_.number();
    peer_.ring();
    answer();
  }

  void answer_share() { peer_.from_victim().slot(script_.byte()).body.share.copied = script_.byte(); }

  // Claims to be polling, and consumes exactly what the victim has published.
  void keep_up() {
    const shm::Lane lane = peer_.from_victim();
    peer_.adapter().boards[0].attendance = Attendance::polling;
    for (uint8_t left = script_.byte() % 64; left != 0; --left) {
      const auto header = std::bit_cast<shm::Header>(lane.slot(lane.channel.consumed).header.load());
      if (header.serial != static_cast<uint8_t>(lane.channel.consumed + 1)) break;
      ++lane.channel.consumed;
    }
    answer();
  }

  void send_fragment() {
    const DAT_RMR_TRIPLET range = some_range();
    shm::Fragment& fragment = peer_.next_slot().body.fragment;
    fragment.remote_address = range.virtual_address;
    fragment.key = range.rmr_context;
    const uint8_t choice = script_.byte();
    fragment.op = Op{static_cast<uint8_t>(choice % 16)};
    fragment.in_steps = choice & 16U;
    fragment.unreachable = choice & 32U;
    fragment.in_wide_ring = fragment.in_steps != 0 ? choice & 64U : 0;
    const bool plain = fragment.op == Op::write || fragment.op == Op::read;
    const bool wrong_kind = choice >= 128;
    fragment.total = script_.number();
    fragment.offset = script_.number();
    fragment.bulk_offset = script_.number();
    fragment.value = ~uint64_t{0};
    std::fill_n(peer_.to_victim().bulk + fragment.bulk_offset % (shm::bulk_size - page), page,
                std::byte{0xFE});
    fragment.length = script_.number();
    peer_.publish(plain != wrong_kind ? shm::Kind::rdma_fragment : shm::Kind::fragment);
  }

  void send_placement() {
    shm::Placement& placement = peer_.next_slot().body.placement;
    placement.state = script_.byte();
    placement.is_write = script_.byte();
    placement.length = script_.number();
    peer_.publish(shm::Kind::placement);
  }

  void offer_receive() {
    const DAT_RMR_TRIPLET range = some_range();
    const shm::Lane lane = peer_.from_victim();
    shm::Descriptor& descriptor = lane.descriptor(offered_++);
    descriptor.address = range.virtual_address;
    descriptor.key = range.rmr_context;
    descriptor.length = script_.number();
    lane.channel.credit = to_word(shm::Credit{offered_, script_.number()});
    lane.channel.target_bell_flags = shm::awaited;
    peer_.adapter().boards[0].attendance = Attendance{script_.byte()};
    answer();
  }

  void consume() {
    shm::Channel& channel = peer_.from_victim().channel;
    channel.consumed += script_.number();
    channel.fault = script_.byte();
    answer();
  }

  void answer() {
    peer_.victims_board(false).marked_words = ~uint64_t{0};
    for (std::atomic<uint64_t>& marks : peer_.victims_board(false).marks) marks = ~uint64_t{0};
  }

  void send_message() {
    const uint8_t choice = script_.byte();
    const shm::Message message{.type = static_cast<shm::Message::Type>(choice % 16),
                               .allocation = script_.byte(),
                               .allocation_size = script_.number(),
                               .key = some_range().rmr_context};
    choice < 128 ? shm::send_message(peer_.socket(), message, {stage_.peers_block.get()})
                 : shm::send_message(peer_.socket(), message);
  }

  // ---- The peer: any word at all ----

  std::atomic<uint64_t>& pick(std::span<std::atomic<uint64_t>> words) {
    return words[script_.number() % words.size()];
  }

  // Two things are left out. An Access can aim a copy anywhere in the peer, which is this process; and one
  // that names a running thread holds a revocation up for the whole of its deadline.
  void spoil_channels() {
    constexpr uint64_t no_such_thread = 1U << 30;
    std::atomic<uint64_t>& word = pick(words_of(peer_.segment().channels));
    uint64_t value = script_.word();
    for (shm::Channel& channel : peer_.segment().channels) {
      for (const shm::Access* access : {&channel.access, &channel.share_access}) {
        if (&word == &access->holder) value |= no_such_thread;
        for (const std::atomic<uint64_t>& part : access->remote) value = &word == &part ? 0 : value;
      }
    }
    word = value;
  }

  void spoil_rings() {
    const uint8_t choice = script_.byte();
    shm::ConnectionSegment& segment = peer_.segment();
    std::atomic<uint64_t>& word =
        pick(choice < 128 ? words_of(segment.slots[choice % 2]) : words_of(segment.descriptors[choice % 2]));
    word = script_.word();
  }

  void spoil_board() {
    std::atomic<uint64_t>& word = pick(words_of(peer_.victims_board(script_.byte() % 2 == 0)));
    word = script_.word();
  }

  shm::KeyEntry& peers_entry(size_t region) {
    return peer_.adapter().keys[stage_.peers_regions[region].remote_key % shm::key_count];
  }

  void spoil_key() {
    shm::KeyEntry& entry = peers_entry(script_.byte() % 2);
    std::atomic<uint64_t>& word = pick(words_of(entry));
    const uint64_t value = script_.word();
    if (&word == &entry.address) {
      word = address_of(stage_.peers_memory) + value % region_size;
    } else {
      word = &word == &entry.length ? value % region_size : word ^ value;
    }
    ++peer_.adapter().revocations;
  }

  Stage& stage_;
  ScriptedPeer& peer_;
  Script& script_;
  DAT_SRQ_HANDLE srq_ = DAT_HANDLE_NULL;
  DAT_RMR_HANDLE rmr_ = stage_.side.rmr();
  DAT_RMR_CONTEXT window_key_ = 0;
  Endpoint victim_;
  Tally receives_;
  Tally requests_;
  Tally neighbours_;
  uint32_t offered_ = 0;
};

}  // namespace
}  // namespace dapple::test

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace dapple::test;
  static Stage stage;
  Script script{{data, size}};
  Play play{stage, script};
  while (!script.over()) play.step();
  play.finish();
  return 0;
}
