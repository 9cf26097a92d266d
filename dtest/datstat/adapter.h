// One open adapter, as its record shows it. Nothing in a record is trusted.
#pragma once

#include <sys/types.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "dapl/objects/record_layout.h"

namespace dapple::datstat {

struct Process;
struct Adapter;

record::Traffic& operator+=(record::Traffic& sum, const record::Traffic& more);

struct Endpoint : record::Endpoint {
  [[nodiscard]] bool is_connected() const {
    return state == DAT_EP_STATE_CONNECTED || state == DAT_EP_STATE_DISCONNECT_PENDING;
  }
  [[nodiscard]] bool has_link() const {
    return is_connected() || state == DAT_EP_STATE_ACTIVE_CONNECTION_PENDING ||
           state == DAT_EP_STATE_COMPLETION_PENDING;
  }
  [[nodiscard]] uint32_t unfinished_requests() const { return outstanding(requests); }
  [[nodiscard]] uint32_t posted_receives() const { return outstanding(receives); }
  // Whether `oldest` describes the request that is now the oldest.
  [[nodiscard]] bool knows_oldest() const {
    return unfinished_requests() != 0 && oldest.since != 0 && oldest.sequence == requests.finished.value;
  }
  [[nodiscard]] record::Traffic sent() const;  // All requests that were posted.
  [[nodiscard]] record::Traffic received() const;
  [[nodiscard]] record::Traffic slow() const;

  bool moving = false;  // Since the last sample.
  // The other end, as far as it can be seen.
  const Process* peer = nullptr;
  const Adapter* peer_adapter = nullptr;
  const Endpoint* peer_endpoint = nullptr;

 private:
  // The two counts are not read at one moment.
  static uint32_t outstanding(const record::Queue& queue) {
    const auto count = static_cast<int32_t>(queue.posted.value - queue.finished.value);
    return std::min(static_cast<uint32_t>(std::max(count, 0)), queue.depth);
  }
};

struct Adapter {
  [[nodiscard]] record::Traffic sent() const;
  [[nodiscard]] record::Traffic received() const;
  [[nodiscard]] uint64_t registered_bytes() const;
  [[nodiscard]] uint64_t pinned_bytes() const { return header.pins_memory != 0 ? registered_bytes() : 0; }
  [[nodiscard]] size_t unanswered(const record::Listener& listener) const;

  record::Header header{};
  bool live = false;  // Otherwise its counts are those of the last sample.
  // Each is in order of handle.
  std::vector<Endpoint> endpoints;
  std::vector<record::Evd> evds;
  std::vector<record::Cno> cnos;
  std::vector<record::Srq> srqs;
  std::vector<record::Region> regions;
  std::vector<record::Listener> listeners;
  std::vector<record::ConnectionRequest> connection_requests;
};

template <class T>
const T* find(const std::vector<T>& entries, uint64_t handle) {
  const auto found = std::ranges::lower_bound(entries, handle, {}, &T::handle);
  return found != entries.end() && found->handle == handle ? &*found : nullptr;
}

// Reads the record in `file`, and the present counts through `thread`. Returns nothing if the adapter is
// still opening. Throws an Error that says what is wrong with the record.
std::optional<Adapter> read_adapter(int file, pid_t thread);

}  // namespace dapple::datstat
