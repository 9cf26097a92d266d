#include "test/shm/wiretap.h"

#include <link.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "dapl/objects/handle.h"
#include "test/shm/process.h"

namespace dapple::test {
namespace {

// Each of its ends that is in this process has a mapping.
shm::ConnectionSegment& map_only_connection(Where where) {
  const std::vector<std::string> lines = mappings_with("dapple-connection");
  require(lines.size() == 1 || lines.size() == 2, "this process has one connection", where);
  // ThreadSanitizer sees only the first call. With an old size of zero, the second makes a copy.
  constexpr size_t size = sizeof(shm::ConnectionSegment);
  void* place = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  void* original = at_address(std::stoull(lines.front(), nullptr, 16));
  require(place != MAP_FAILED && mremap(original, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED, place) == place,
          "the connection can be mapped again", where);
  return *static_cast<shm::ConnectionSegment*>(place);
}

}  // namespace

Wiretap::Wiretap(Where where) : segment_{map_only_connection(where)} {}

Wiretap::~Wiretap() { munmap(&segment_, sizeof segment_); }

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

// A lock begins with the address of the seat that it is biased to. A thread's own seat is known only to the
// library, which keeps it among its thread-local variables.
bool is_biased_to_this_thread(DAT_EVD_HANDLE evd) {
  void* seat = reinterpret_cast<const std::atomic<void*>&>(cell_behind(evd).lock).load();
  const auto holds_seat = [](dl_phdr_info* object, size_t /*size*/, void* wanted) {
    if (!std::string_view{object->dlpi_name}.ends_with("/libdat2.so.2")) return 0;
    const std::span segments{object->dlpi_phdr, object->dlpi_phnum};
    const size_t size = std::ranges::find(segments, PT_TLS, &Elf64_Phdr::p_type)->p_memsz;
    return memmem(object->dlpi_tls_data, size, static_cast<void*>(&wanted), sizeof wanted) != nullptr ? 1 : 0;
  };
  return seat != nullptr && dl_iterate_phdr(holds_seat, seat) != 0;
}

bool enable_remote_fences() {
  remote_fence::enable();
  return remote_fence::available();
}

}  // namespace dapple::test
