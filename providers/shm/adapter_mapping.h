// An adapter's segment in this process. Boards take half of it and most are never used, so they are mapped as
// they are needed. Calls are under this process's adapter's mutex.
#pragma once

#include <map>

#include "providers/shm/layout.h"
#include "providers/shm/mapping.h"

namespace dapple::shm {

class AdapterMapping {
 public:
  explicit AdapterMapping(const Fd& file);

  // Its boards are to be reached only through `board`.
  [[nodiscard]] AdapterSegment& segment() const noexcept { return front_.as<AdapterSegment>(); }

  // Throws a Failure.
  void map_board(const Fd& file, uint32_t index);
  // It must have been mapped.
  [[nodiscard]] Board& board(uint32_t index) const noexcept;

 private:
  Mapping front_;                        // Up to the end of the first shelf of boards.
  std::map<uint32_t, Mapping> shelves_;  // The others, by number.
};

}  // namespace dapple::shm
