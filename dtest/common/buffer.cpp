#include "dtest/common/buffer.h"

#include <sys/mman.h>

#include <algorithm>

namespace dapple::tool {
namespace {

std::byte* map(size_t size) {
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory != MAP_FAILED) return static_cast<std::byte*>(memory);
  const int error = errno;
  throw_errno(format("cannot allocate %zu bytes", size), error);
}

// Providers refuse to register nothing.
size_t mapped_size(size_t size) { return std::max<size_t>(size, 1); }

}  // namespace

Buffer::Buffer(const Adapter& adapter, size_t size)
    : memory_{map(mapped_size(size)), Unmap{mapped_size(size)}},
      region_{adapter, {memory_.get(), mapped_size(size)}} {
  region_.bytes = region_.bytes.first(size);
}

void Buffer::Unmap::operator()(std::byte* memory) const { munmap(memory, size); }

}  // namespace dapple::tool
