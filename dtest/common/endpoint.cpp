#include "dtest/common/endpoint.h"

#include <dat2/dat_ib_extensions.h>
#include <sched.h>

#include <algorithm>
#include <cstring>

namespace dapple::tool {
namespace {

constexpr int connection_events = 8;
constexpr uint64_t polls_between_yields = 256;
constexpr DAT_TIMEOUT notification_timeout = 1'000'000;

DAT_COUNT count(Endpoint::Segments segments) { return static_cast<DAT_COUNT>(segments.size()); }
DAT_LMR_TRIPLET* first(Endpoint::Segments segments) { return const_cast<DAT_LMR_TRIPLET*>(segments.data()); }

size_t total(Endpoint::Segments segments) {
  size_t length = 0;
  for (const DAT_LMR_TRIPLET& segment : segments) length += segment.segment_length;
  return length;
}

DAT_RMR_TRIPLET sized_for(Endpoint::Segments segments, DAT_RMR_TRIPLET remote) {
  remote.segment_length = static_cast<DAT_SEG_LENGTH>(total(segments));
  return remote;
}

bool is_extension(const DAT_EVENT& event) {
  return static_cast<int>(event.event_number) == static_cast<int>(DAT_IB_DTO_EVENT);
}

}  // namespace

Endpoint::Endpoint(const Adapter& adapter, const DAT_EP_ATTR& attributes, Waiting waiting)
    : waiting_{waiting} {
  if (waiting == Waiting::notify) {
    check(dat_cno_create(adapter.ia.get(), DAT_OS_WAIT_PROXY_AGENT{}, cno_.out()), "dat_cno_create");
  }
  receives_.evd = adapter.create_evd(attributes.max_recv_dtos, DAT_EVD_DTO_FLAG, cno_.get());
  requests_.evd = adapter.create_evd(attributes.max_request_dtos, DAT_EVD_DTO_FLAG, cno_.get());
  connection_ = adapter.create_evd(connection_events, DAT_EVD_CONNECTION_FLAG);
  ep_ = adapter.create_ep(receives_.evd.get(), requests_.evd.get(), connection_.get(), &attributes);
}

DAT_EVENT Endpoint::try_connect(const void* address, DAT_CONN_QUAL qualifier, DAT_TIMEOUT timeout,
                                std::span<const std::byte> private_data, DAT_QOS qos) {
  start_connect(handle(), address, qualifier, timeout, private_data, qos);
  return next_event(connection_.get(), DAT_TIMEOUT_INFINITE);
}

void Endpoint::accept(DAT_CR_HANDLE request, std::span<const std::byte> private_data, bool reserved) {
  check(
      dat_cr_accept(request, reserved ? DAT_HANDLE_NULL : handle(),
                    static_cast<DAT_COUNT>(private_data.size()), const_cast<std::byte*>(private_data.data())),
      "dat_cr_accept");
  expect_event(connection_.get(), DAT_CONNECTION_EVENT_ESTABLISHED);
}

bool Endpoint::connected() const {
  DAT_EP_STATE state{};
  DAT_BOOLEAN receives_idle{};
  DAT_BOOLEAN requests_idle{};
  check(dat_ep_get_status(handle(), &state, &receives_idle, &requests_idle), "dat_ep_get_status");
  return state == DAT_EP_STATE_CONNECTED;
}

void Endpoint::disconnect() {
  check(dat_ep_disconnect(handle(), DAT_CLOSE_ABRUPT_FLAG), "dat_ep_disconnect");
  expect_event(connection_.get(), DAT_CONNECTION_EVENT_DISCONNECTED);
}

bool Endpoint::await_disconnect(DAT_TIMEOUT timeout) {
  DAT_EVENT event{};
  DAT_COUNT more = 0;
  const DAT_RETURN code = dat_evd_wait(connection_.get(), timeout, 1, &event, &more);
  if (is(code, DAT_TIMEOUT_EXPIRED)) return false;
  check(code, "dat_evd_wait");
  check_event(event, DAT_CONNECTION_EVENT_DISCONNECTED);
  return true;
}

template <class Start>
void Endpoint::post(Queue& queue, Posted posted, Signal signal, const char* call, Start start) {
  const bool signalled = signal == Signal::yes;
  check(start(cookie(posted.cookie), signalled ? DAT_COMPLETION_DEFAULT_FLAG : DAT_COMPLETION_SUPPRESS_FLAG),
        call);
  if (signalled) queue.posted.push_back(posted);
}

void Endpoint::post_receive(Segments segments) {
  post(receives_, {++posts_, total(segments), "a receive"}, Signal::yes, "dat_ep_post_recv",
       [&](DAT_DTO_COOKIE tag, DAT_COMPLETION_FLAGS flags) {
         return dat_ep_post_recv(handle(), count(segments), first(segments), tag, flags);
       });
}

void Endpoint::post_send(Segments segments) {
  post(requests_, {++posts_, total(segments), "a send"}, Signal::yes, "dat_ep_post_send",
       [&](DAT_DTO_COOKIE tag, DAT_COMPLETION_FLAGS flags) {
         return dat_ep_post_send(handle(), count(segments), first(segments), tag, flags);
       });
}

void Endpoint::post_write(Segments segments, DAT_RMR_TRIPLET target, Signal signal) {
  target = sized_for(segments, target);
  post(requests_, {++posts_, target.segment_length, "an RDMA write"}, signal, "dat_ep_post_rdma_write",
       [&](DAT_DTO_COOKIE tag, DAT_COMPLETION_FLAGS flags) {
         return dat_ep_post_rdma_write(handle(), count(segments), first(segments), tag, &target, flags);
       });
}

void Endpoint::post_write_immediate(Segments segments, DAT_RMR_TRIPLET target, uint32_t data, Signal signal) {
  target = sized_for(segments, target);
  post(requests_, {++posts_, target.segment_length, "an RDMA write"}, signal, "dat_ib_post_rdma_write_immed",
       [&](DAT_DTO_COOKIE tag, DAT_COMPLETION_FLAGS flags) {
         return dat_ib_post_rdma_write_immed(handle(), count(segments), first(segments), tag, &target, data,
                                             flags);
       });
}

void Endpoint::post_read(Segments segments, DAT_RMR_TRIPLET source) {
  source = sized_for(segments, source);
  post(requests_, {++posts_, source.segment_length, "an RDMA read"}, Signal::yes, "dat_ep_post_rdma_read",
       [&](DAT_DTO_COOKIE tag, DAT_COMPLETION_FLAGS flags) {
         return dat_ep_post_rdma_read(handle(), count(segments), first(segments), tag, &source, flags);
       });
}

void Endpoint::await_receive(DAT_TIMEOUT timeout) { complete(receives_, next(receives_, timeout)); }

uint32_t Endpoint::await_immediate(size_t length) {
  const DAT_EVENT event = next(receives_);
  receives_.posted.front().length = length;
  complete(receives_, event);
  DAT_IB_EXTENSION_EVENT_DATA extension{};
  std::memcpy(&extension, event.event_extension_data, sizeof extension);
  if (!is_extension(event) || extension.type != DAT_IB_RDMA_WRITE_IMMED_DATA) {
    throw Error{"a message arrived in place of immediate data"};
  }
  return extension.val.immed.data;
}

void Endpoint::await_request() { complete(requests_, next(requests_)); }

bool Endpoint::poll_request() {
  DAT_EVENT event;
  if (!poll(requests_, event)) return false;
  complete(requests_, event);
  return true;
}

void Endpoint::await_all_requests() {
  while (!requests_.posted.empty()) await_request();
}

void Endpoint::await_last_request() {
  DAT_EVENT event = next(requests_);
  if (event.event_data.dto_completion_event_data.status != DAT_DTO_ERR_FLUSHED) complete(requests_, event);
}

bool Endpoint::poll(const Queue& queue, DAT_EVENT& event) {
  const DAT_RETURN code = dat_evd_dequeue(queue.evd.get(), &event);
  if (!is(code, DAT_QUEUE_EMPTY)) {
    check(code, "dat_evd_dequeue");
    return true;
  }
  // The peer may need this core.
  if (++empty_polls_ % polls_between_yields == 0) sched_yield();
  return false;
}

DAT_EVENT Endpoint::next(const Queue& queue, DAT_TIMEOUT timeout) {
  if (waiting_ == Waiting::sleep) return next_event(queue.evd.get(), timeout);
  DAT_EVENT event{};
  while (!poll(queue, event)) {
    if (waiting_ == Waiting::poll) continue;
    DAT_EVD_HANDLE hint = DAT_HANDLE_NULL;
    const DAT_RETURN code = dat_cno_wait(cno_.get(), notification_timeout, &hint);
    if (!is(code, DAT_QUEUE_EMPTY) && !is(code, DAT_INTERRUPTED_CALL)) check(code, "dat_cno_wait");
  }
  return event;
}

void Endpoint::complete(Queue& queue, const DAT_EVENT& event) {
  if (!is_extension(event) && event.event_number != DAT_DTO_COMPLETION_EVENT) {
    throw Error{"expected a completion but got " + name_of(event.event_number)};
  }
  const Posted posted = queue.posted.front();
  queue.posted.pop_front();
  const DAT_DTO_COMPLETION_EVENT_DATA& done = event.event_data.dto_completion_event_data;
  if (done.status == DAT_DTO_ERR_FLUSHED) {
    throw Error{format("the connection ended during %s; the other side may say why", posted.what)};
  }
  if (done.status != DAT_DTO_SUCCESS) {
    throw Error{format("%s failed: %s", posted.what, name_of(done.status).c_str())};
  }
  if (done.user_cookie.as_64 != posted.cookie || done.ep_handle != handle()) {
    throw Error{format("expected the completion of %s but got another", posted.what)};
  }
  if (done.transfered_length != posted.length) {
    throw Error{format("%s moved %u bytes, not %zu", posted.what, done.transfered_length, posted.length)};
  }
}

std::vector<std::byte> private_data_of(DAT_CR_HANDLE request, size_t size) {
  DAT_CR_PARAM asked{};
  check(dat_cr_query(request, DAT_CR_FIELD_ALL, &asked), "dat_cr_query");
  std::vector<std::byte> copy(size);
  std::copy_n(static_cast<const std::byte*>(asked.private_data),
              std::min(size, static_cast<size_t>(asked.private_data_size)), copy.begin());
  return copy;
}

}  // namespace dapple::tool
