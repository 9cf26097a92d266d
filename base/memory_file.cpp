#include "base/memory_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cstdlib>

namespace dapple {
namespace {

// A seccomp filter may say either.
bool means_no_memfd(int error_number) { return error_number == ENOSYS || error_number == EPERM; }

Fd file_in_dev_shm(const char* label, size_t size) {
  const auto refuse = [](const std::string& reason) {
    return Failure{out_of(DAT_RESOURCE_MEMORY), Step::resource,
                   "memfd_create is not available, and " + reason,
                   "mount a larger tmpfs at /dev/shm, which this user may write to"};
  };
  std::string path = std::string{"/dev/shm/"} + label + "-XXXXXX";
  Fd file{mkostemp(path.data(), O_CLOEXEC)};
  if (!file && (errno == EMFILE || errno == ENFILE || errno == ENOMEM)) throw_exhausted("mkostemp");
  if (!file) throw refuse("/dev/shm takes no file: " + errno_text(errno));
  unlink(path.c_str());
  // Touching a page that does not fit would raise SIGBUS. A file system with no limit has no blocks.
  struct statvfs space {};
  if (fstatvfs(file.get(), &space) == 0 && space.f_blocks != 0 && space.f_bavail * space.f_frsize < size)
    throw refuse("/dev/shm has no room for " + std::to_string(size) + " bytes");
  return file;
}

}  // namespace

Fd fixed_size_file(const char* label, size_t size) {
  Fd file{memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING)};
  const bool can_seal = static_cast<bool>(file);
  if (!file && !means_no_memfd(errno)) throw_exhausted("memfd_create");
  if (!file) file = file_in_dev_shm(label, size);
  if (ftruncate(file.get(), static_cast<off_t>(size)) != 0) throw_exhausted("ftruncate");
  if (can_seal && fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
    throw_exhausted("fcntl");
  return file;
}

bool has_fixed_size(const Fd& file) noexcept {
  const int seals = fcntl(file.get(), F_GET_SEALS);
  if (seals >= 0 && (seals & F_SEAL_SHRINK) != 0) return true;
  // A kernel that has the call refuses these flags, and makes nothing.
  return memfd_create("", ~0U) < 0 && means_no_memfd(errno);
}

}  // namespace dapple
