#include "dapl/objects/record.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "base/log.h"

namespace dapple {
namespace {

constexpr size_t first_room = size_t{16} * 1024;
// The pause between samples doubles while nothing changes.
constexpr std::chrono::seconds shortest_sample_pause{1};
constexpr std::chrono::seconds longest_sample_pause{8};
constexpr int seal_future_write = 0x10;  // F_SEAL_FUTURE_WRITE, of Linux 5.1.

Fd create_record_file() noexcept {
  Fd file{memfd_create(record::file_name, MFD_CLOEXEC | MFD_ALLOW_SEALING)};
  if (file || (errno != ENOSYS && errno != EPERM)) return file;
  std::array<char, 64> path{};
  std::snprintf(path.data(), path.size(), "%sXXXXXX", record::path_start);
  file.reset(mkostemp(path.data(), O_CLOEXEC));
  if (file) unlink(path.data());
  return file;
}

}  // namespace

Record::Record(Reactor& reactor, std::function<bool(record::Stamp)> sample)
    : sample_{std::move(sample)}, timer_{reactor, [this] { take_sample(); }} {}

Record::~Record() {
  file_.reset();
  if (start_ != nullptr) munmap(start_, room_);
}

void Record::open(std::string_view name, std::string_view device, std::string_view address,
                  bool pins_memory) noexcept {
  file_ = create_record_file();
  if (!file_ || !grow(first_room)) {
    log(Level::warning, "%.*s: datstat will not see this adapter: %m", static_cast<int>(name.size()),
        name.data());
    return file_.reset();
  }
  // From here on only this mapping can change the file.
  fcntl(file_.get(), F_ADD_SEALS, F_SEAL_SHRINK);
  fcntl(file_.get(), F_ADD_SEALS, seal_future_write | F_SEAL_SEAL);

  record::Header& written = header();
  written.version = record::version;
  written.process = getpid();
  std::snprintf(written.release.data(), written.release.size(), "%d.%d", DAPPLE_VERSION_MAJOR,
                DAPPLE_VERSION_MINOR);
  written.size = size_;
  written.pins_memory = pins_memory ? 1 : 0;
  written.sampled_at = now();
  set_text(written.name, name);
  set_text(written.device, device);
  set_text(written.address, address);
  __atomic_store_n(&written.magic, record::magic, __ATOMIC_RELEASE);
}

bool Record::grow(size_t room) noexcept {
  // Going over this limit raises SIGXFSZ, even for a memory file.
  rlimit file_size{};
  if (room > record::largest_size ||
      (getrlimit(RLIMIT_FSIZE, &file_size) == 0 && room > file_size.rlim_cur)) {
    errno = EFBIG;
    return false;
  }
  // Allocating the pages now keeps a later store from raising SIGBUS.
  if (fallocate(file_.get(), 0, 0, static_cast<off_t>(room)) != 0) return false;
  // The seal forbids a second writable mapping, but lets the first be moved over this one.
  const int access = start_ == nullptr ? PROT_READ | PROT_WRITE : PROT_NONE;
  void* place = mmap(nullptr, room, access, start_ == nullptr ? MAP_SHARED : MAP_PRIVATE, file_.get(), 0);
  if (place == MAP_FAILED) return false;
  if (start_ != nullptr && mremap(start_, room_, room, MREMAP_MAYMOVE | MREMAP_FIXED, place) == MAP_FAILED) {
    munmap(place, room);
    return false;
  }
  madvise(place, room, MADV_DONTFORK);
  start_ = static_cast<std::byte*>(place);
  room_ = room;
  return true;
}

uint32_t Record::add(record::Kind kind, uint32_t size, DAT_HANDLE handle) noexcept {
  if (start_ == nullptr) return 0;
  uint32_t& first_free = first_free_[static_cast<size_t>(kind)];
  uint32_t offset = first_free;
  if (offset != 0) {
    std::byte* body = start_ + offset + sizeof(record::Entry);
    std::memcpy(&first_free, body, sizeof first_free);
    std::memset(body, 0, size - sizeof(record::Entry));
  } else if (size_ + size <= room_ || grow(2 * room_)) {
    offset = std::exchange(size_, size_ + size);
    at(offset) = {kind, size, 0};
    __atomic_store_n(&header().size, size_, __ATOMIC_RELEASE);
  } else {
    header().incomplete = 1;
    return 0;
  }
  __atomic_store_n(&at(offset).handle, reinterpret_cast<uintptr_t>(handle), __ATOMIC_RELEASE);
  if (kind == record::Kind::endpoint) ++endpoints_;
  return offset;
}

void Record::remove(uint32_t offset) noexcept {
  if (offset == 0) return;
  record::Entry& entry = at(offset);
  entry.handle = 0;
  if (entry.kind == record::Kind::endpoint) --endpoints_;
  uint32_t& first_free = first_free_[static_cast<size_t>(entry.kind)];
  std::memcpy(start_ + offset + sizeof entry, &first_free, sizeof first_free);
  first_free = offset;
}

// ---- Sampling ----

void Record::stir() noexcept {
  if (start_ != nullptr && pause_ != shortest_sample_pause) plan_sample(shortest_sample_pause);
}

void Record::plan_sample(Clock::duration pause) noexcept {
  pause_ = pause;
  header().next_sample = now() + std::chrono::nanoseconds{pause}.count();
  timer_.start(pause);
}

void Record::take_sample() {
  header().sampled_at = now();
  if (sample_(header().sampled_at)) return plan_sample(shortest_sample_pause);
  if (endpoints_ != 0) return plan_sample(std::min<Clock::duration>(2 * pause_, longest_sample_pause));
  pause_ = {};
  header().next_sample = 0;
}

__attribute__((no_sanitize("thread"))) bool copy_unlocked(void* copy, const void* original,
                                                          size_t size) noexcept {
  using Word [[gnu::may_alias]] = uint32_t;
  auto* to = static_cast<Word*>(copy);
  const auto* from = static_cast<const volatile Word*>(original);
  uint32_t differences = 0;
  for (size_t index = 0; index < size / sizeof(Word); ++index) {
    const uint32_t word = from[index];
    differences |= to[index] ^ word;
    to[index] = word;
  }
  return differences != 0;
}

}  // namespace dapple
