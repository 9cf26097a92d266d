#include "test/shm/wiretap.h"

#include "dapl/handle.h"
#include "test/shm/process.h"

namespace dapple::test {
namespace {

// Each of its ends that is in this process has a mapping.
shm::ConnectionSegment& only_connection(Where where) {
  const std::vector<std::string> lines = mappings_with("dapple-connection");
  require(lines.size() == 1 || lines.size() == 2, "this process has one connection", where);
  return *reinterpret_cast<shm::ConnectionSegment*>(std::stoull(lines.front(), nullptr, 16));
}

}  // namespace

Wiretap::Wiretap(Where where) : lane_{only_connection(where), 0} {}

std::vector<Wiretap::Seen> Wiretap::since(uint32_t number) const {
  const auto header = [&](uint32_t at) { return std::bit_cast<shm::Header>(lane_.slot(at).header.load()); };
  uint32_t end = consumed();
  while (header(end).serial == static_cast<uint8_t>(end + 1)) ++end;
  std::vector<Seen> slots;
  for (uint32_t at = end - std::min(end - number, shm::slot_count); at != end; ++at)
    slots.push_back({header(at).kind, &lane_.slot(at)});
  return slots;
}

bool Wiretap::newest_waiting_is(shm::Kind kind) const {
  const std::vector<Seen> slots = waiting();
  return !slots.empty() && slots.back().kind == kind;
}

bool is_biased_to_this_thread(DAT_EVD_HANDLE evd) {
  if (!static_cast<Cell*>(evd)->lock.try_lock_by_bias()) return false;
  Lock::unlock_by_bias();
  return true;
}

}  // namespace dapple::test
