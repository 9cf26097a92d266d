#include "providers/shm/mapping.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory_file.h"

namespace dapple::shm {

Fd create_memory_file(const char* label, size_t size) {
  // Going over this limit raises SIGXFSZ, even for a memory file.
  rlimit file_size{};
  if (getrlimit(RLIMIT_FSIZE, &file_size) == 0 && size > file_size.rlim_cur) {
    throw Failure{out_of(DAT_RESOURCE_MEMORY), Step::limit,
                  "the file size limit is below the " + std::to_string(size) + " bytes of a shared segment",
                  "raise it (ulimit -f)"};
  }
  return fixed_size_file(label, size);
}

Mapping::Mapping(const Fd& file, size_t file_size, Part part, bool inherited) {
  const auto [offset, size] = part;
  struct stat status {};
  if (!has_fixed_size(file) || fstat(file.get(), &status) != 0 ||
      static_cast<size_t>(status.st_size) != file_size) {
    throw Failure{error(DAT_INTERNAL_ERROR), Step::resource,
                  "a peer's shared segment is not what it should be"};
  }
  // Under mlockall, mmap brings in every page that it may access, and mprotect none of a shared mapping.
  // Tables and a peer's blocks are used sparsely, so their pages are locked as they are touched.
  constexpr size_t largest_dense = size_t{1} << 20;
  constexpr int read_write = PROT_READ | PROT_WRITE;
  const bool is_sparse = !inherited && size > largest_dense;
  void* start = mmap(nullptr, size, is_sparse ? PROT_NONE : read_write, MAP_SHARED, file.get(),
                     static_cast<off_t>(offset));
  if (start == MAP_FAILED) throw_exhausted("mmap");
  if (is_sparse && mprotect(start, size, read_write) != 0) {
    const int cause = errno;
    munmap(start, size);
    throw_exhausted("mprotect", cause);
  }
  if (!inherited) madvise(start, size, MADV_DONTFORK);
  start_ = static_cast<std::byte*>(start);
  size_ = size;
}

Mapping::~Mapping() {
  if (start_ != nullptr) munmap(start_, size_);
}

}  // namespace dapple::shm
