#include "dtest/datinfo/qualify_trial.h"

#include <algorithm>

namespace dapple::datinfo {
namespace {

using namespace tool;

DAT_COUNT count_of(Trial::Segments segments) { return static_cast<DAT_COUNT>(segments.size()); }
DAT_LMR_TRIPLET* list_of(Trial::Segments segments) { return const_cast<DAT_LMR_TRIPLET*>(segments.data()); }
DAT_COMPLETION_FLAGS as_flags(unsigned flags) { return static_cast<DAT_COMPLETION_FLAGS>(flags); }

DAT_EVENT next_success(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number) {
  const DAT_EVENT event = expect_event(evd, number, Trial::patience);
  const DAT_DTO_COMPLETION_STATUS status = number == DAT_RMR_BIND_COMPLETION_EVENT
                                               ? event.event_data.rmr_completion_event_data.status
                                               : event.event_data.dto_completion_event_data.status;
  Trial::require(status == DAT_DTO_SUCCESS, "an operation failed: " + name_of(status));
  return event;
}

}  // namespace

Note Note::of(Kind kind, const std::string& text) {
  Note note{kind};
  text.copy(note.bytes.data(), note.bytes.size());
  return note;
}

std::string Note::text() const {
  std::string text{bytes.begin(), std::ranges::find(bytes, '\0')};
  std::ranges::replace_if(
      text, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  return text;
}

Trial::Trial(const std::string& name, const Channel& channel, bool leading, Note& peers_verdict)
    : leads{leading},
      adapter{name},
      attributes{adapter.ep_attributes(64, 64)},
      receives{adapter.create_evd(256, DAT_EVD_DTO_FLAG)},
      requests{adapter.create_evd(256, DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG)},
      connection{adapter.create_evd(8, DAT_EVD_CONNECTION_FLAG)},
      arrivals{adapter.create_evd(8, DAT_EVD_CR_FLAG)},
      channel_{channel},
      peers_verdict_{peers_verdict} {}

Note Trial::swap_notes(const Note& mine) const {
  const Note theirs = channel_.exchange(mine);
  if (theirs.kind == Note::step) return theirs;
  peers_verdict_ = theirs;
  throw Abandoned{};
}

void Trial::require(bool condition, const std::string& otherwise) {
  if (!condition) throw Error{otherwise};
}

void Trial::require_feature(bool offered) {
  if (!offered) throw NotOffered{""};
}

bool Trial::says(const char* attribute) const {
  const std::span all{adapter.provider.provider_specific_attr,
                      static_cast<size_t>(adapter.provider.num_provider_specific_attr)};
  return std::ranges::any_of(all, [&](const DAT_NAMED_ATTR& named) {
    return std::strcmp(named.name, attribute) == 0 && std::strcmp(named.value, "TRUE") == 0;
  });
}

void Trial::create_endpoint(DAT_SRQ_HANDLE shared) {
  if (shared == DAT_HANDLE_NULL) {
    ep = adapter.create_ep(receives.get(), requests.get(), connection.get(), &attributes);
    return;
  }
  check(dat_ep_create_with_srq(adapter.ia.get(), adapter.pz.get(), receives.get(), requests.get(),
                               connection.get(), shared, &attributes, ep.out()),
        "dat_ep_create_with_srq");
}

void Trial::call(std::span<const std::byte> data, DAT_TIMEOUT timeout) {
  struct Place {
    sockaddr_in6 address;
    DAT_CONN_QUAL qualifier;
  } place{adapter.address(), 0};
  if (!leads) listener = adapter.listen_anywhere(place.qualifier, arrivals.get());
  place = swap(place);
  if (leads) start_connect(ep.get(), &place.address, place.qualifier, timeout, data);
}

DAT_CR_HANDLE Trial::next_request(DAT_EVENT_NUMBER number) const {
  return expect_event(arrivals.get(), number, patience).event_data.cr_arrival_event_data.cr_handle;
}

void Trial::connect(DAT_SRQ_HANDLE shared) {
  create_endpoint(shared);
  call();
  if (!leads) check(dat_cr_accept(next_request(), ep.get(), 0, nullptr), "dat_cr_accept");
  expect(DAT_CONNECTION_EVENT_ESTABLISHED);
}

void Trial::receive(Segments segments) const {
  check(dat_ep_post_recv(ep.get(), count_of(segments), list_of(segments), cookie(0), as_flags(0)),
        "dat_ep_post_recv");
}

void Trial::send(Segments segments, unsigned flags) const {
  check(dat_ep_post_send(ep.get(), count_of(segments), list_of(segments), cookie(0), as_flags(flags)),
        "dat_ep_post_send");
}

void Trial::write(Segments segments, const DAT_RMR_TRIPLET& target, unsigned flags) const {
  check(dat_ep_post_rdma_write(ep.get(), count_of(segments), list_of(segments), cookie(0), &target,
                               as_flags(flags)),
        "dat_ep_post_rdma_write");
}

void Trial::read(Segments segments, const DAT_RMR_TRIPLET& source, unsigned flags) const {
  check(dat_ep_post_rdma_read(ep.get(), count_of(segments), list_of(segments), cookie(0), &source,
                              as_flags(flags)),
        "dat_ep_post_rdma_read");
}

DAT_EVENT Trial::received(size_t length, DAT_EVENT_NUMBER number) const {
  const DAT_EVENT event = next_success(receives.get(), number);
  const size_t got = event.event_data.dto_completion_event_data.transfered_length;
  require(got == length, format("%zu bytes arrived instead of %zu", got, length));
  return event;
}

void Trial::finished(DAT_EVENT_NUMBER number) const { next_success(requests.get(), number); }

DAT_EVENT Trial::expect(DAT_EVENT_NUMBER number) const {
  return expect_event(connection.get(), number, 2 * patience);
}

void Trial::expect_end() const {
  const DAT_EVENT event = next_event(connection.get(), patience);
  if (event.event_number != DAT_CONNECTION_EVENT_BROKEN)
    check_event(event, DAT_CONNECTION_EVENT_DISCONNECTED);
}

// On iWARP a completion says only that TCP has the data. A later send's arrival says more.
void Trial::settle() const {
  if (!leads) receive({});
  meet();
  if (leads) {
    send({});
    finished();
  } else {
    received(0);
  }
  meet();
}

}  // namespace dapple::datinfo
