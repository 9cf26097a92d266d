// Turns keys into memory. No carrier sees a key: every access is checked here, by the side that owns the
// memory, just before it is made.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "dapl/transport/keys.h"
#include "dapl/transport/probe.h"
#include "providers/net/probe.h"

namespace dapple::net {

// Checked memory, in the order of the transfer.
class Pieces {
 public:
  struct Piece {
    std::byte* data;
    uint32_t length;
    uint32_t key;
    const Grant* region;  // Null for memory of our own.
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

// Part of a transfer.
struct Range {
  uint32_t offset;
  uint32_t length;
  Probe probe = Probe::whole;
};

class Locator {
 public:
  explicit Locator(KeyTable& table) noexcept : table_{table} {}

  // Each adds `range` to `pieces` if it is granted and can be touched.
  [[nodiscard]] bool find_local(uint32_t zone, std::span<const Segment> segments, uint32_t right, Range range,
                                Pieces& pieces) noexcept;
  [[nodiscard]] bool find_remote(Scope scope, const Segment& target, uint32_t right, Range range,
                                 Pieces& pieces) noexcept;

  [[nodiscard]] KeyTable& table() const noexcept { return table_; }
  [[nodiscard]] WriteProbe& probe() noexcept { return probe_; }

 private:
  bool add_piece(Grant* grant, Scope scope, const Segment& segment, uint32_t right, Range range,
                 Pieces& pieces) noexcept;

  KeyTable& table_;
  WriteProbe probe_;
};

}  // namespace dapple::net
