// Registered memory of the library's own.
#pragma once

#include <sys/mman.h>

#include "providers/verbs/owned.h"

namespace dapple::verbs {

// These are whole pages, because ibv_fork_init keeps every page that is registered from a forked child.
class OwnPages {
 public:
  // Throws a Failure.
  OwnPages(ibv_pd* pd, size_t size) : pages_{map(size), Unmap{size}} {
    mr_ = own(ibv_reg_mr_iova2(pd, data(), size, reinterpret_cast<uintptr_t>(data()), IBV_ACCESS_LOCAL_WRITE),
              "registering the library's own buffers, which count as locked memory",
              DAT_RESOURCE_MEMORY_REGION);
  }

  [[nodiscard]] std::byte* data() const noexcept { return pages_.get(); }
  [[nodiscard]] uint32_t key() const noexcept { return mr_->lkey; }

 private:
  struct Unmap {
    void operator()(std::byte* pages) const noexcept { munmap(pages, size); }
    size_t size;
  };

  static std::byte* map(size_t size) {
    void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) throw_exhausted("mmap");
    return static_cast<std::byte*>(pages);
  }

  std::unique_ptr<std::byte, Unmap> pages_;
  Owned<ibv_mr> mr_;
};

}  // namespace dapple::verbs
