#include "providers/shm/revocation.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <string_view>

#include "base/log.h"
#include "base/reactor.h"

namespace dapple::shm {
namespace {

// Far longer than one step of a copy can take. Only a corrupt or frozen peer holds an Access for so long.
constexpr std::chrono::seconds longest_copy{10};

// Raw calls, as this also runs on the data path, which must not be a cancellation point.
bool may_be_copying(pid_t process, uint32_t thread) {
  std::array<char, 128> text{};
  std::snprintf(text.data(), text.size(), "/proc/%d/task/%u/stat", process, thread);
  const long file = syscall(SYS_openat, AT_FDCWD, text.data(), O_RDONLY | O_CLOEXEC);
  // Mounted with hidepid, /proc may also leave out a thread that exists.
  if (file < 0) return syscall(SYS_tgkill, process, thread, 0) == 0 || errno == EPERM;
  const long length = syscall(SYS_read, file, text.data(), text.size());
  syscall(SYS_close, file);
  if (length <= 0) return false;

  // The state follows the thread's name, which is in brackets and may contain them.
  const std::string_view status{text.data(), static_cast<size_t>(length)};
  const size_t name_end = status.rfind(") ");
  if (name_end == std::string_view::npos || name_end + 2 >= status.size()) return true;
  // A thread that sleeps may be waiting for a page in the middle of a copy. These are stopped or dead.
  return std::string_view{"TtZX"}.find(status[name_end + 2]) == std::string_view::npos;
}

}  // namespace

void withdraw(Access& access, pid_t peer, uint64_t address, uint64_t length) noexcept {
  const uint64_t holder = access.holder.load();
  if (holder == 0) return;
  // If these belong to a later copy, then this one is over and the later one will find the key gone.
  const uint64_t start = access.remote[0].load();
  const uint64_t span = access.remote[1].load() + access.remote[3].load();
  if (start != 0 && (start - address >= length && address - start >= span)) return;
  access.remote[0].store(0);

  constexpr unsigned waits_before_asking = 160;
  const Clock::time_point deadline = Clock::now() + longest_copy;
  Backoff backoff;
  for (unsigned waits = 0; access.holder.load() == holder; ++waits) {
    backoff.wait();
    if (waits < waits_before_asking) continue;
    if (!may_be_copying(peer, static_cast<uint32_t>(holder))) return;
    if (Clock::now() > deadline) {
      log(Level::error, "process %d never finished a copy; its access has been withdrawn", peer);
      access.holder.store(0);
      return;
    }
  }
}

}  // namespace dapple::shm
