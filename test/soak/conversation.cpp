#include "test/soak/conversation.h"

#include <dapple/mem.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "test/soak/failing_calls.h"

namespace dapple::test::soak {
namespace {

using Kind = Step::Kind;

// Follows each slot and the exposed memory, and must stay clear.
constexpr size_t margin = 16;

size_t slot_size(const Script& script) { return (script.longest + margin + 7) / 8 * 8; }

// Like Buffer's accessors, these are hidden from ThreadSanitizer. Elsewhere they must be quick.
void put(const Buffer& buffer, Bytes bytes) {
  if (!sanitized) return (void)std::ranges::copy(bytes, buffer.data);
  for (size_t at = 0; at < bytes.size(); ++at) buffer.set_byte(at, bytes[at]);
}

bool equals(const Buffer& buffer, Bytes bytes) {
  if (!sanitized) return bytes.empty() || std::memcmp(buffer.data, bytes.data(), bytes.size()) == 0;
  size_t at = 0;
  while (at < bytes.size() && buffer.byte(at) == bytes[at]) ++at;
  return at == bytes.size();
}

void wipe(const Buffer& buffer) {
  sanitized ? buffer.clear() : (void)std::memset(buffer.data, 0, buffer.size);
}

bool is_wiped(const Buffer& buffer) {
  if (sanitized || buffer.size == 0) return buffer.is_clear();
  return buffer.byte(0) == 0 && std::memcmp(buffer.data, buffer.data + 1, buffer.size - 1) == 0;
}

// Cookies are twice the index, plus one for a request.
DAT_CONTEXT receive_cookie(size_t index) { return cookie(2 * index); }
DAT_CONTEXT request_cookie(size_t index) { return cookie(2 * index + 1); }

}  // namespace

Greeting greeting_in(const void* data, DAT_COUNT size) {
  Greeting greeting{};
  require(size >= static_cast<DAT_COUNT>(sizeof greeting), "the private data arrives");
  std::memcpy(&greeting, data, sizeof greeting);
  return greeting;
}

Arena::Arena(size_t size, bool is_mappable) : is_mappable_{is_mappable} {
  void* memory = nullptr;
  if (is_mappable) {
    ok(insist([&] { return dapple_mem_alloc(size, &memory); }));
  } else {
    memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED, "a buffer can be mapped");
  }
  buffer = {static_cast<uint8_t*>(memory), size};
}

Arena::~Arena() {
  if (buffer.lmr != DAT_HANDLE_NULL) return;  // A check has failed, and transfers may be under way.
  if (is_mappable_) {
    refused(dapple_mem_free(buffer.data), DAT_SUCCESS);
  } else {
    munmap(buffer.data, buffer.size);
  }
}

void Arena::enroll(const Side& side) {
  ok(insist([&] {
    return dat_lmr_create(side.ia, DAT_MEM_TYPE_VIRTUAL, {.for_va = buffer.data}, buffer.size, side.pz,
                          as<DAT_MEM_PRIV_FLAGS>(all_rights), DAT_VA_TYPE_VA, &buffer.lmr, &buffer.local_key,
                          &buffer.remote_key, nullptr, nullptr);
  }));
}

void Arena::retire() {
  if (buffer.lmr == DAT_HANDLE_NULL) return;
  ok(insist([&] { return dat_lmr_free(buffer.lmr); }));
  buffer.lmr = DAT_HANDLE_NULL;
  wipe(buffer);
}

void Arena::expect_untouched() const { require(is_wiped(buffer), "nothing lands after dat_lmr_free"); }

Tally& Tally::operator+=(const Tally& other) {
  conversations += other.conversations;
  whole += other.whole;
  cut_short += other.cut_short;
  completions += other.completions;
  bytes += other.bytes;
  return *this;
}

Conversation::Conversation(const Side& side, uint64_t seed, bool is_active)
    : side_{side},
      seed_{seed},
      is_active_{is_active},
      exposed_{script_.exposed.size() + margin, mine_.has_mappable_memory},
      inbox_{mine_.window * slot_size(script_), false},
      outbox_{mine_.window * slot_size(script_), false} {
  for (const Step& step : theirs_.steps) {
    if (step.takes_a_receive()) arrivals_.push_back(&step);
  }
  put(exposed_.buffer, script_.exposed);
  create_objects();
  post_receives();
}

void Conversation::create_objects() {
  for (Arena* arena : {&exposed_, &inbox_, &outbox_}) arena->enroll(side_);
  const auto streams = as<DAT_EVD_FLAGS>(DAT_EVD_DTO_FLAG | DAT_EVD_CONNECTION_FLAG);
  ok(insist([&] { return dat_evd_create(side_.ia, 64, DAT_HANDLE_NULL, streams, &evd_); }));
  const DAT_EP_ATTR attributes = usual_attributes();
  if (!mine_.has_shared_queue)
    return ok(insist([&] { return dat_ep_create(side_.ia, side_.pz, evd_, evd_, evd_, &attributes, &ep_); }));
  DAT_SRQ_ATTR shared{32, 1, DAT_SRQ_LW_DEFAULT};
  ok(insist([&] { return dat_srq_create(side_.ia, side_.pz, &shared, &srq_); }));
  ok(insist(
      [&] { return dat_ep_create_with_srq(side_.ia, side_.pz, evd_, evd_, evd_, srq_, &attributes, &ep_); }));
}

void Conversation::free_objects() {
  if (ep_ != DAT_HANDLE_NULL) ok(insist([&] { return dat_ep_free(ep_); }));
  if (srq_ != DAT_HANDLE_NULL) ok(insist([&] { return dat_srq_free(srq_); }));
  ok(insist([&] { return dat_evd_free(evd_); }));
  for (Arena* arena : {&exposed_, &inbox_, &outbox_}) arena->retire();
}

void Conversation::connect(const Address& address) {
  Greeting greeting{seed_, exposed_.buffer.remote()};
  ok(insist([&] {
    return dat_ep_connect(ep_, address.pointer(), address.qualifier, DAT_TIMEOUT_INFINITE, sizeof greeting,
                          &greeting, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
  }));
}

void Conversation::accept(DAT_CR_HANDLE request, const Greeting& greeting) {
  remote_ = greeting.exposed;
  Greeting answer{seed_, exposed_.buffer.remote()};
  ok(insist([&] { return dat_cr_accept(request, ep_, sizeof answer, &answer); }));
}

Tally Conversation::finish() {
  DAT_EVENT event{};
  for (Deadline deadline; ep_ != DAT_HANDLE_NULL && (!has_ended_ || awaits_completions());) {
    if (next(event)) {
      take(event);
      deadline = {};
    }
    require(!deadline.passed(), "an event arrives");
    if (!is_established_ || has_ended_) continue;
    post_receives();
    post_requests();
  }
  // What becomes of a freed endpoint's work is left open.
  while (ep_ != DAT_HANDLE_NULL && dat_evd_dequeue(evd_, &event) == DAT_SUCCESS) take(event);

  tally_.whole = messages_received_ == arrivals_.size() && steps_posted_ == mine_.steps.size() ? 1 : 0;
  tally_.cut_short = tally_.whole == 0 && !script_.has_mischief() ? 1 : 0;
  if (messages_received_ == arrivals_.size() && exposed_.buffer.lmr != DAT_HANDLE_NULL) {
    std::vector<uint8_t> model{script_.exposed.begin(), script_.exposed.end()};
    for (const Step& step : theirs_.steps) step.apply(model);
    require(equals(exposed_.buffer, model), "the exposed memory is the model's");
  }
  require(is_wiped(exposed_.buffer.from(script_.exposed.size())), "nothing lands beyond a write");
  free_objects();
  return tally_;
}

// A shared queue keeps its receives, and a suppressed request may have succeeded in silence.
bool Conversation::awaits_completions() const {
  const auto is_reported = [&](const Request& request) { return !mine_.steps[request.index].is_suppressed; };
  return (srq_ == DAT_HANDLE_NULL && receives_completed_ != receives_posted_) ||
         std::ranges::any_of(requests_, is_reported);
}

void Conversation::expect_memory_untouched() const {
  for (const Arena* arena : {&exposed_, &inbox_, &outbox_}) arena->expect_untouched();
}

std::string Conversation::describe_state() const {
  const auto of = [](size_t done, size_t all) { return std::to_string(done) + " of " + std::to_string(all); };
  std::string text = std::string{is_active_ ? "active" : "passive"} + " end of script " +
                     std::to_string(seed_) + (is_established_ ? ", established" : "") +
                     (has_ended_ ? ", ended" : "") + (mine_.has_shared_queue ? ", with a shared queue" : "") +
                     ", received " + of(messages_received_, arrivals_.size()) + ", posted " +
                     of(steps_posted_, mine_.steps.size()) + ", outstanding:";
  for (const Request& request : requests_) text += " " + mine_.steps[request.index].describe() + ";";
  return text;
}

Buffer Conversation::slot_of(const Arena& box, size_t index) const {
  return box.buffer.slot(index % mine_.window, slot_size(script_));
}

void Conversation::post_receives() {
  for (; receives_posted_ < std::min(arrivals_.size(), receives_completed_ + mine_.window);
       ++receives_posted_) {
    DAT_LMR_TRIPLET segment = slot_of(inbox_, receives_posted_).first(script_.longest).local();
    const DAT_CONTEXT id = receive_cookie(receives_posted_);
    ok(insist([&] {
      return srq_ != DAT_HANDLE_NULL ? dat_srq_post_recv(srq_, 1, &segment, id)
                                     : dat_ep_post_recv(ep_, 1, &segment, id, DAT_COMPLETION_DEFAULT_FLAG);
    }));
  }
}

void Conversation::post_requests() {
  while (!is_leaving_ && steps_posted_ < mine_.steps.size() && requests_.size() < mine_.window) {
    if (steps_posted_ == mine_.mischief_after && !has_done_mischief_) do_mischief();
    const bool is_farewell = steps_posted_ + 1 == mine_.steps.size();
    if (is_leaving_ || (is_farewell && (!requests_.empty() || messages_received_ + 1 < arrivals_.size())))
      return;
    const Step& step = mine_.steps[steps_posted_];
    const auto is_read = [&](const Request& request) {
      return mine_.steps[request.index].kind == Kind::read;
    };
    if (writes_pass_reads() && step.kind != Kind::read && std::ranges::any_of(requests_, is_read)) return;
    const Buffer local = slot_of(outbox_, steps_posted_).first(step.data.size());
    if (!step.fetches()) put(local, step.data);
    const DAT_RETURN code = insist([&] { return post(step, local); });
    is_leaving_ = has_type(code, DAT_INVALID_STATE) && Endpoint{ep_}.state() != DAT_EP_STATE_CONNECTED;
    if (is_leaving_) return;
    ok(code);
    requests_.push_back({steps_posted_++, step.apply(remote_model_)});
  }
  if (is_active_ && !is_leaving_ && steps_posted_ == mine_.steps.size() && requests_.empty() &&
      messages_received_ == arrivals_.size()) {
    is_leaving_ = true;
    ok(insist([&] { return dat_ep_disconnect(ep_, DAT_CLOSE_GRACEFUL_FLAG); }));
  }
}

DAT_RETURN Conversation::post(const Step& step, const Buffer& local) const {
  std::array<DAT_LMR_TRIPLET, 3> segments{};
  const auto count = static_cast<DAT_COUNT>(local.size == 0 ? 0 : step.segments);
  for (size_t index = 0; index < step.segments; ++index) {
    const size_t start = local.size * index / step.segments;
    segments.at(index) = local.slice(start, local.size * (index + 1) / step.segments - start).local();
  }
  DAT_RMR_TRIPLET remote{remote_.virtual_address + step.offset, static_cast<DAT_SEG_LENGTH>(local.size),
                         remote_.rmr_context};
  const DAT_COMPLETION_FLAGS flags =
      step.is_suppressed ? DAT_COMPLETION_SUPPRESS_FLAG : DAT_COMPLETION_DEFAULT_FLAG;
  const DAT_CONTEXT id = request_cookie(steps_posted_);
  uint64_t word = 0;
  if (step.is_atomic()) std::memcpy(&word, &remote_model_[step.offset], sizeof word);
  switch (step.kind) {
    case Kind::send: return dat_ep_post_send(ep_, count, segments.data(), id, flags);
    case Kind::write: return dat_ep_post_rdma_write(ep_, count, segments.data(), id, &remote, flags);
    case Kind::read: return dat_ep_post_rdma_read(ep_, count, segments.data(), id, &remote, flags);
    case Kind::write_immediate:
      return dat_ib_post_rdma_write_immed(ep_, count, segments.data(), id, &remote,
                                          static_cast<uint32_t>(step.operand()), flags);
    case Kind::fetch_add:
      return dat_ib_post_fetch_and_add(ep_, step.operand(), segments.data(), id, &remote, flags);
    case Kind::compare_swap: break;
  }
  return dat_ib_post_cmp_and_swap(ep_, step.comparand(word), step.operand(), segments.data(), id, &remote,
                                  flags);
}

void Conversation::do_mischief() {
  has_done_mischief_ = true;
  switch (mine_.mischief) {
    case Part::Mischief::none: return;
    case Part::Mischief::free_exposed_region: return exposed_.retire();
    case Part::Mischief::disconnect:
      ok(insist([&] { return dat_ep_disconnect(ep_, DAT_CLOSE_ABRUPT_FLAG); }));
      break;
    case Part::Mischief::free_endpoint:
      ok(insist([&] { return dat_ep_free(ep_); }));
      ep_ = DAT_HANDLE_NULL;
      break;
  }
  is_leaving_ = true;
}

bool Conversation::next(DAT_EVENT& event) {
  if (mine_.mood == Part::Mood::naps && random_.below(32) == 0) usleep(random_.below(3000));
  for (int polls = mine_.mood == Part::Mood::waits ? 0 : 100; polls > 0; --polls) {
    const DAT_RETURN code = insist([&] { return dat_evd_dequeue(evd_, &event); });
    if (code == DAT_SUCCESS) return true;
    if (!has_type(code, DAT_QUEUE_EMPTY)) ok(code);
  }
  // A wake-up that is lost must not be made good by a timeout.
  DAT_COUNT more = 0;
  const DAT_RETURN code = insist([&] { return dat_evd_wait(evd_, patient_timeout(), 1, &event, &more); });
  if (!has_type(code, DAT_INTERRUPTED_CALL)) ok(code);
  return code == DAT_SUCCESS;
}

void Conversation::take(const DAT_EVENT& event) {
  if (event.event_number == DAT_DTO_COMPLETION_EVENT || event.event_number == DAT_IB_EXTENSION_RANGE_BASE) {
    ++tally_.completions;
    return cookie_of(event) % 2 == 0 ? take_receive(event) : take_request(event);
  }
  require(!has_ended_, "an attempt has one terminal event");
  has_ended_ = event.event_number != DAT_CONNECTION_EVENT_ESTABLISHED;
  if (has_ended_) return;
  require(!std::exchange(is_established_, true), "a connection is established once");
  if (!is_active_) return;
  const DAT_CONNECTION_EVENT_DATA& data = event.event_data.connect_event_data;
  const Greeting answer = greeting_in(data.private_data, data.private_data_size);
  require(answer.seed == seed_, "the answer is to this connection request");
  remote_ = answer.exposed;
}

void Conversation::take_receive(const DAT_EVENT& event) {
  const size_t index = receives_completed_++;
  require(index < receives_posted_ && cookie_of(event) / 2 == index, "receives complete once, in order");
  if (status_of(event) != DAT_DTO_SUCCESS) return;
  require(messages_received_++ == index, "no receive succeeds after one has failed");
  const Step& step = *arrivals_[index];
  require(event.event_data.dto_completion_event_data.transfered_length == step.data.size(),
          "a message has its length");
  const Buffer slot = slot_of(inbox_, index);
  const Buffer message = slot.first(step.kind == Kind::send ? step.data.size() : 0);
  if (step.kind == Kind::send) {
    require(equals(message, step.data), "a message has its bytes");
  } else {
    require(extension_data(event).val.immed.data == static_cast<uint32_t>(step.operand()),
            "a write has its immediate value");
  }
  require(is_wiped(slot.slice(message.size, margin)), "nothing lands beyond a message");
  wipe(message);
}

void Conversation::take_request(const DAT_EVENT& event) {
  const size_t index = cookie_of(event) / 2;
  while (!requests_.empty() && requests_.front().index < index) {
    require(mine_.steps[requests_.front().index].is_suppressed, "no completion is lost or overtaken");
    check_oldest_request();
  }
  require(!requests_.empty() && requests_.front().index == index, "a request completes once");
  if (status_of(event) != DAT_DTO_SUCCESS) {
    has_request_failed_ = true;
    return requests_.pop_front();
  }
  require(!mine_.steps[index].is_suppressed, "a suppressed request succeeds in silence");
  check_oldest_request();
}

// Its buffer is wiped at once, which shows if the transport still reads it.
void Conversation::check_oldest_request() {
  require(!has_request_failed_, "no request succeeds after one has failed");
  const Request& request = requests_.front();
  const Buffer slot = slot_of(outbox_, request.index);
  const Buffer local = slot.first(mine_.steps[request.index].data.size());
  require(equals(local, request.fetched), "a read or an atomic fetches the model's bytes");
  require(is_wiped(slot.slice(local.size, margin)), "nothing lands beyond a read");
  wipe(local);
  tally_.bytes += local.size;
  requests_.pop_front();
}

}  // namespace dapple::test::soak
