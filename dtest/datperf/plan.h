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
inline constexpr uint32_t most_busy = 1024;

enum class Role { client, server };

// The reader of an eager write dequeues between its looks at the flag, or with eager_spin only before them.
enum class Operation : uint32_t { send, write, read, eager, eager_spin };
inline constexpr std::array<std::string_view, 5> operation_names{"send", "write", "read", "eager",
                                                                 "eager-spin"};

constexpr bool is_eager(Operation operation) {
  return operation == Operation::eager || operation == Operation::eager_spin;
}

inline const char* name_of(Operation operation) {
  return operation_names.at(static_cast<size_t>(operation)).data();
}

// Latency has one message under way at a time, bandwidth a window of them.
enum class Measure : uint32_t { latency, bandwidth };

// Through dat_evd_dequeue, dat_evd_wait or dat_cno_wait.
enum class Completions : uint32_t { poll, wait, cno };
inline constexpr std::array<const char*, 3> completions_names{"poll", "wait", "cno"};

struct Greeting {
  std::array<char, 8> tool{"datperf"};
  uint32_t version = 2;
};

// Holds for the whole connection.
struct Setup {
  uint64_t buffer_size = 0;
  uint32_t window = 64;
  uint32_t idle = 0;
  uint32_t busy = 1;  // Endpoints that carry the messages in turn.
  Completions completions = Completions::poll;
  uint32_t mapped = 0;        // Buffers come from dapple_mem_alloc rather than the heap.
  uint32_t shared_queue = 0;  // Receives are posted to one SRQ rather than to the endpoints.
  uint32_t takeover = 0;      // A second thread measures, after the first has used the EVD.
  uint32_t reserved = 0;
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
  // Whether the server answers each message with one like it.
  [[nodiscard]] bool echoed() const { return measure == Measure::latency && operation != Operation::read; }
  // Whether the data arrives at that side.
  [[nodiscard]] bool reaches(Role role) const {
    return echoed() || (role == Role::client) == (operation == Operation::read);
  }
};

}  // namespace dapple::tool
