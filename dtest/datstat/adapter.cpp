#include "dtest/datstat/adapter.h"

#include <sys/uio.h>
#include <unistd.h>

#include <climits>
#include <cstring>
#include <span>

#include "dtest/common/error.h"
#include "dtest/datstat/words.h"

namespace dapple::datstat {
namespace {

using tool::Error;

[[noreturn]] void throw_corrupt(const char* what) {
  throw Error{std::string{"has a corrupt record: "} + what};
}

// The record is read and not mapped, so that nothing its process does can fault here.
size_t read_at(int file, void* into, size_t size, size_t offset) {
  const ssize_t count = pread(file, into, size, static_cast<off_t>(offset));
  if (count < 0) tool::throw_errno("has a record that cannot be read");
  return static_cast<size_t>(count);
}

std::optional<record::Header> read_header(int file) {
  record::Header header{};
  const size_t length = read_at(file, &header, sizeof header, 0);
  if (header.magic == 0) return std::nullopt;
  if (header.magic != record::magic) throw_corrupt("it does not begin as one should");
  if (header.version != record::version) {
    throw Error{
        tool::format("uses Dapple %s, whose record has version %u and not %u; use that release's datstat",
                     text_of(header.release).c_str(), header.version, record::version)};
  }
  if (length != sizeof header || header.size < sizeof header || header.size > record::largest_size)
    throw_corrupt("its size is impossible");
  return header;
}

// Visits each entry with its bytes. It reads in pieces, so that a false size costs no memory.
template <class Visitor>
void walk(int file, size_t size, Visitor visit) {
  std::vector<std::byte> piece(std::min(size, size_t{256} * 1024));
  for (size_t offset = sizeof(record::Header); offset < size;) {
    std::span rest{piece.data(), read_at(file, piece.data(), std::min(piece.size(), size - offset), offset)};
    const size_t start = offset;
    for (record::Entry entry{}; rest.size() >= sizeof entry; offset += entry.size) {
      std::memcpy(&entry, rest.data(), sizeof entry);
      if (entry.size < sizeof entry) throw_corrupt("an entry's size is impossible");
      if (entry.size > rest.size()) break;
      visit(entry, rest.first(entry.size));
      rest = rest.subspan(entry.size);
    }
    if (offset == start) throw_corrupt("an entry is cut short");
  }
}

template <class Visitor>
void with_list_of(record::Kind kind, Adapter& adapter, Visitor visit) {
  switch (kind) {
    case record::Kind::endpoint: return visit(adapter.endpoints, record::Endpoint{});
    case record::Kind::evd: return visit(adapter.evds, record::Evd{});
    case record::Kind::cno: return visit(adapter.cnos, record::Cno{});
    case record::Kind::srq: return visit(adapter.srqs, record::Srq{});
    case record::Kind::region: return visit(adapter.regions, record::Region{});
    case record::Kind::listener: return visit(adapter.listeners, record::Listener{});
    case record::Kind::connection_request:
      return visit(adapter.connection_requests, record::ConnectionRequest{});
    default: throw_corrupt("an entry is of no known kind");
  }
}

void read_entries(int file, Adapter& adapter) {
  walk(file, adapter.header.size, [&](const record::Entry& entry, std::span<const std::byte> bytes) {
    with_list_of(entry.kind, adapter, [&]<class Stored>(auto& list, Stored stored) {
      if (bytes.size() != sizeof stored) throw_corrupt("an entry has the wrong size");
      std::memcpy(static_cast<void*>(&stored), bytes.data(), sizeof stored);
      if (entry.handle != 0) static_cast<Stored&>(list.emplace_back()) = stored;
    });
  });
}

// What was read at the address of an object that has been freed meanwhile is not its counts.
void drop_freed(int file, Adapter& adapter) {
  std::vector<uint64_t> handles;
  walk(file, adapter.header.size, [&](const record::Entry& entry, auto) { handles.push_back(entry.handle); });
  std::ranges::sort(handles);
  for (uint32_t kind = 1; kind < record::kinds; ++kind) {
    with_list_of(record::Kind{kind}, adapter, [&](auto& list, const auto&) {
      std::erase_if(list,
                    [&](const auto& entry) { return !std::ranges::binary_search(handles, entry.handle); });
      std::ranges::sort(list, {}, [](const auto& entry) { return entry.handle; });
    });
  }
}

// Replaces samples with the values in a process's memory.
class Refresh {
 public:
  template <class T>
  void add(record::Live<T>& live) {
    if (live.address == 0) return;
    local_.push_back({&live.value, sizeof live.value});
    remote_.push_back({reinterpret_cast<void*>(live.address), sizeof live.value});
  }

  // False if the kernel does not allow it.
  bool run(pid_t thread) {
    for (size_t next = 0; next < local_.size();) {
      const size_t count = std::min<size_t>(local_.size() - next, IOV_MAX);
      const size_t end = next + count;
      const ssize_t result = process_vm_readv(thread, &local_[next], count, &remote_[next], count, 0);
      if (result < 0 && errno != EFAULT) return false;
      for (auto left = static_cast<size_t>(std::max<ssize_t>(result, 0));
           next != end && left >= local_[next].iov_len; ++next) {
        left -= local_[next].iov_len;
      }
      if (next != end) ++next;  // Its memory has gone.
    }
    return true;
  }

 private:
  std::vector<iovec> local_;
  std::vector<iovec> remote_;
};

void refresh(Adapter& adapter, pid_t thread) {
  const auto position = [](const Endpoint& endpoint) {
    return std::array<uint64_t, 4>{endpoint.requests.finished.value, endpoint.receives.finished.value,
                                   endpoint.receives.posted.value, endpoint.sent().operations};
  };
  const auto calls = [](const record::Evd& evd) {
    return evd.calls.value.dequeued + evd.calls.value.empty_dequeues + evd.calls.value.waits;
  };
  Refresh refresh;
  std::vector<std::array<uint64_t, 4>> positions;
  std::vector<uint64_t> call_counts;
  for (Endpoint& endpoint : adapter.endpoints) {
    positions.push_back(position(endpoint));
    for (record::Queue* queue : {&endpoint.requests, &endpoint.receives}) {
      refresh.add(queue->finished);
      refresh.add(queue->posted);
      refresh.add(queue->traffic);
    }
    refresh.add(endpoint.detours);
  }
  for (record::Evd& evd : adapter.evds) {
    call_counts.push_back(calls(evd));
    refresh.add(evd.events);
    refresh.add(evd.waiter);
    refresh.add(evd.calls);
  }
  for (record::Cno& cno : adapter.cnos) refresh.add(cno.waiters);
  for (record::Srq& srq : adapter.srqs) refresh.add(srq.available);
  adapter.live = refresh.run(thread);

  for (size_t index = 0; index < positions.size(); ++index)
    adapter.endpoints[index].moving = position(adapter.endpoints[index]) != positions[index];
  for (size_t index = 0; index < call_counts.size(); ++index) {
    if (calls(adapter.evds[index]) != call_counts[index]) adapter.evds[index].polled = 1;
  }
}

// Of a receive queue that is what arrived, without the receives that were posted.
record::Traffic total(const record::Queue& queue) {
  record::Traffic sum{};
  for (const record::Traffic& part : std::span{queue.traffic.value}.first(static_cast<size_t>(Op::receive)))
    sum += part;
  return sum;
}

}  // namespace

record::Traffic& operator+=(record::Traffic& sum, const record::Traffic& more) {
  sum.operations += more.operations;
  sum.bytes += more.bytes;
  return sum;
}

record::Traffic Endpoint::sent() const { return total(requests); }
record::Traffic Endpoint::received() const { return total(receives); }

record::Traffic Endpoint::slow() const {
  record::Traffic sum{};
  for (const record::Traffic& part : detours.value) sum += part;
  return sum;
}

record::Traffic Adapter::sent() const {
  record::Traffic sum{};
  for (const Endpoint& endpoint : endpoints) sum += endpoint.sent();
  return sum;
}

record::Traffic Adapter::received() const {
  record::Traffic sum{};
  for (const Endpoint& endpoint : endpoints) sum += endpoint.received();
  return sum;
}

uint64_t Adapter::registered_bytes() const {
  uint64_t sum = 0;
  for (const record::Region& region : regions) sum += region.length;
  return sum;
}

size_t Adapter::unanswered(const record::Listener& listener) const {
  return static_cast<size_t>(
      std::ranges::count(connection_requests, listener.qualifier, &record::ConnectionRequest::qualifier));
}

std::optional<Adapter> read_adapter(int file, pid_t thread) {
  const std::optional<record::Header> header = read_header(file);
  if (!header) return std::nullopt;
  Adapter adapter;
  adapter.header = *header;
  read_entries(file, adapter);
  refresh(adapter, thread);
  drop_freed(file, adapter);
  return adapter;
}

}  // namespace dapple::datstat
