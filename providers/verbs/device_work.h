// Work as a device is given it, where that differs from what the client posted.
#pragma once

#include <algorithm>
#include <array>

#include "base/memory.h"
#include "dapl/transport/work.h"

namespace dapple::verbs {

// Laid out as in a queue.
struct DeviceWork {
  explicit DeviceWork(const Work& posted) noexcept : work{posted} {
    std::ranges::copy(posted.segments(), segments.begin());
  }

  // Copies the data to `place`, which then is the only segment.
  void gather_into(std::byte* place, uint32_t key) noexcept {
    std::byte* end = place;
    for (const Segment& segment : std::span{segments}.first(work.segment_count))
      end = std::copy_n(at_address(segment.virtual_address), segment.segment_length, end);
    segments.front() = {address_of(place), work.length, key};
    work.segment_count = 1;
  }

  Work work;
  std::array<Segment, most_segments> segments;
  bool addressable = true;  // False if a segment holds an offset that is in no region.
};
static_assert(offsetof(DeviceWork, segments) == sizeof(Work));

}  // namespace dapple::verbs
