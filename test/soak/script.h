// What the two ends of a connection will do. Both derive it from one seed, so each knows what must arrive.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace dapple::test::soak {

using Bytes = std::span<const uint8_t>;

// Whether a write may overtake an earlier read, as on a device. An end then waits for the read. It uses no
// fence, because Soft-RoCE stalls when it has to repeat a fenced request that has a read or an atomic behind
// it.
bool writes_pass_reads();

struct Step {
  enum class Kind { send, write, write_immediate, read, fetch_add, compare_swap };

  Kind kind = Kind::send;
  size_t offset = 0;  // In the memory that the other end exposes.
  Bytes data{};       // What is sent or written. A read takes only its length, and an atomic its operand.
  uint32_t segments = 1;
  bool is_suppressed = false;

  [[nodiscard]] bool takes_a_receive() const { return kind == Kind::send || kind == Kind::write_immediate; }
  [[nodiscard]] bool is_atomic() const { return kind == Kind::fetch_add || kind == Kind::compare_swap; }
  [[nodiscard]] bool fetches() const { return kind == Kind::read || is_atomic(); }
  [[nodiscard]] std::string describe() const;
  [[nodiscard]] uint64_t operand() const;
  // What a compare-and-swap offers for that word: it matches half of the time.
  [[nodiscard]] uint64_t comparand(uint64_t word) const { return word + operand() % 2; }

  // Does to a model of the exposed memory what the step does to the real one. Returns what it fetches.
  std::vector<uint8_t> apply(std::vector<uint8_t>& model) const;
};

// One end's part.
struct Part {
  enum class Mischief { none, disconnect, free_endpoint, free_exposed_region };
  enum class Mood { polls, waits, naps };

  // The last is an empty send, which is posted once all the other work of this end has completed.
  std::vector<Step> steps;
  Mischief mischief = Mischief::none;
  size_t mischief_after = 0;  // Steps.
  Mood mood = Mood::polls;
  size_t window = 1;  // Of requests, and of receives.
  bool has_mappable_memory = false;
  bool has_shared_queue = false;
};

struct Script {
  explicit Script(uint64_t seed);

  [[nodiscard]] bool has_mischief() const;

  size_t longest;  // No transfer is longer.
  Bytes exposed;   // What each end exposes at first.
  std::array<Part, 2> parts;
};

}  // namespace dapple::test::soak
