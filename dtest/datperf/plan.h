// What the client tells the server over the side channel. A change of layout needs a new version.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace dapple::tool {

inline constexpr uint64_t largest_size = uint64_t{1} << 30;
inline constexpr uint64_t most_iterations = 100'000'000;
inline constexpr uint32_t largest_window = 4096;
inline constexpr uint32_t most_idle = 60'000;

enum class Operation : uint32_t { send, write, read };
inline constexpr std::array<std::string_view, 3> operation_names{"send", "write", "read"};

inline const char* name_of(Operation operation) {
  return operation_names.at(static_cast<size_t>(operation)).data();
}

// Latency has one message under way at a time, bandwidth a window of them.
enum class Measure : uint32_t { latency, bandwidth };

struct Greeting {
  std::array<char, 8> tool{"datperf"};
  uint32_t version = 1;
};

// Holds for the whole connection.
struct Setup {
  uint64_t buffer_size = 0;
  uint32_t window = 64;
  uint32_t idle = 0;
  uint32_t wait = 0;    // Completions come through dat_evd_wait rather than polling.
  uint32_t mapped = 0;  // Buffers come from dapple_mem_alloc rather than the heap.
};

// One run of messages. A count of 0 ends the session.
struct Batch {
  Operation operation = Operation::send;
  Measure measure = Measure::latency;
  uint64_t size = 0;
  uint64_t count = 0;
  uint64_t stride = 0;  // From one message's buffer to the next: `size`, or 0 to reuse one buffer.
  uint64_t seed = 0;

  [[nodiscard]] uint64_t extent() const { return (count - 1) * stride + size; }
};

}  // namespace dapple::tool
