// Which memory a key opens. No carrier sees a key: every access is checked here, by the side that owns the
// memory, just before it is made.
#pragma once

#include <algorithm>
#include <array>
#include <boost/intrusive/set.hpp>
#include <span>

#include "dapl/work.h"
#include "providers/net/probe.h"

namespace dapple {
class Zone;
}

namespace dapple::net {

// Unique within an adapter, and never zero.
using LinkId = uint64_t;

// A region, or a window's current binding.
struct Grant : boost::intrusive::set_base_hook<> {
  uint32_t key = 0;
  Extent extent;
  const Zone* zone = nullptr;
  Grant* region = nullptr;  // Under a window.
  LinkId only_link = 0;
  bool was_read = false;
};

// Who asks for access.
struct Scope {
  const Zone* zone;
  LinkId link;
};

// Checked memory, in the order of the transfer.
class Pieces {
 public:
  struct Piece {
    std::byte* data;
    uint32_t length;
    Grant* grant;  // Null for memory of our own.
  };

  void add(const Piece& piece) noexcept { pieces_[count_++] = piece; }
  [[nodiscard]] std::span<const Piece> all() const noexcept { return {pieces_.data(), count_}; }
  [[nodiscard]] uint32_t length() const noexcept;
  [[nodiscard]] bool rests_on(const Grant& grant) const noexcept;
  void keep_first(size_t count) noexcept { count_ = std::min(count_, count); }
  void clear() noexcept { count_ = 0; }

  void gather(std::byte* to) const noexcept;
  // Stores the last bytes last.
  void scatter(std::span<const std::byte> from) const noexcept;

 private:
  std::array<Piece, most_segments> pieces_;
  size_t count_ = 0;
};

// Who will touch the memory, and so how much of it must be probed first.
enum class Copier {
  library,
  kernel,    // It reports a bad page itself, so none is probed.
  provider,  // libfabric's. It copies the ends of a bulk itself, and leaves the rest to a kernel or a device.
  poster,    // Within the call that names the memory, as stock does. Only a region's first use is probed.
};

// Part of a transfer.
struct Range {
  uint32_t offset;
  uint32_t length;
  Copier copier = Copier::library;
};

class KeyTable {
 public:
  explicit KeyTable(const std::array<uint32_t, 4>& secret) noexcept : secret_{secret} {}

  // Unpredictable, never zero, and not repeated until all others have been used.
  uint32_t fresh_key() noexcept;

  void insert(Grant& grant) noexcept { grants_.insert(grant); }
  void erase(Grant& grant) noexcept;

  // Each adds `range` to `pieces` if it is granted and can be touched.
  [[nodiscard]] bool find_local(const Zone* zone, std::span<const Segment> segments, uint32_t right,
                                Range range, Pieces& pieces) noexcept;
  [[nodiscard]] bool find_remote(Scope scope, const Segment& target, uint32_t right, Range range,
                                 Pieces& pieces) noexcept;

  // The window that a peer may invalidate by this key, or null.
  [[nodiscard]] Grant* find_window(Scope scope, uint32_t key) noexcept;

  [[nodiscard]] WriteProbe& probe() noexcept { return probe_; }

 private:
  struct KeyOf {
    using type = uint32_t;
    uint32_t operator()(const Grant& grant) const noexcept { return grant.key; }
  };

  Grant* find(Scope scope, uint32_t key) noexcept;
  bool can_touch(Grant& grant, uint64_t start, Range range, uint32_t right) noexcept;
  bool add_piece(Grant* grant, const Segment& segment, uint32_t right, Range range, Pieces& pieces) noexcept;

  boost::intrusive::set<Grant, boost::intrusive::key_of_value<KeyOf>> grants_;
  std::array<uint32_t, 4> secret_;
  uint32_t keys_made_ = 0;
  WriteProbe probe_;
};

}  // namespace dapple::net
