#include "base/random.h"

#include <fcntl.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/fd.h"

namespace dapple {

// Linux before 3.17 has only the device.
void fill_randomly(void* bytes, size_t count) {
  if (getentropy(bytes, count) == 0) return;
  constexpr const char* call = "getrandom is not available, and reading /dev/urandom";
  const Fd device = Fd::checked(open("/dev/urandom", O_RDONLY | O_CLOEXEC), call);
  if (read(device.get(), bytes, count) != static_cast<ssize_t>(count)) throw_exhausted(call);
}

}  // namespace dapple
