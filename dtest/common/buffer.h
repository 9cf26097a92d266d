#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "dtest/common/dat.h"

namespace dapple::tool {

// Zeroed, page-aligned memory of its own, registered with every right.
class Buffer {
 public:
  Buffer(const Adapter& adapter, size_t size);

  [[nodiscard]] std::span<std::byte> bytes() const { return region_.bytes; }
  [[nodiscard]] std::span<std::byte> bytes(size_t offset, size_t length) const {
    return region_.bytes.subspan(offset, length);
  }
  [[nodiscard]] DAT_LMR_TRIPLET local(size_t offset, size_t length) const {
    return region_.local(offset, length);
  }
  [[nodiscard]] DAT_LMR_TRIPLET local() const { return local(0, bytes().size()); }
  [[nodiscard]] DAT_RMR_TRIPLET remote() const { return region_.remote(0, bytes().size()); }

 private:
  struct Unmap {
    void operator()(std::byte* memory) const;
    size_t size;
  };

  std::unique_ptr<std::byte, Unmap> memory_;
  Region region_;
};

}  // namespace dapple::tool
