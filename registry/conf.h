// What a dat.conf says.
#pragma once

#include <dat2/udat.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/failure.h"

namespace dapple::registry {

// What a client asks for, and what a line offers.
struct Key {
  std::string name;
  uint32_t major = 0;
  uint32_t minor = 0;
  bool thread_safe = false;

  // NOLINTNEXTLINE(modernize-use-nullptr): the comparison with 0 is the compiler's.
  auto operator<=>(const Key&) const = default;

  // DAT's rule: a later minor version will do, and so will more thread safety.
  [[nodiscard]] bool satisfies(const Key& request) const {
    return name == request.name && major == request.major && minor >= request.minor &&
           (thread_safe || !request.thread_safe);
  }

  static Key from(const DAT_PROVIDER_INFO& info);
  [[nodiscard]] DAT_PROVIDER_INFO info() const;
};

// A line that is neither blank nor a comment.
struct Line {
  enum class Use {
    listed,
    fallback,   // Repeats a listed line, and serves only if that one's library cannot be loaded.
    ignored,    // Well formed, but marked nondefault, meant for the kernel, or hidden by an earlier file.
    malformed,  // Of the other members, only `number` and `diagnosis` are sure to be set.
  };

  uint32_t number = 0;
  Use use = Use::malformed;
  Key key;
  std::string library;
  std::string instance_data;
  std::string diagnosis;  // Why it is not listed, or what was repaired; otherwise empty.
};

inline constexpr size_t max_file_size = 1 << 20;
inline constexpr size_t max_line_length = 64 << 10;

// Takes any bytes at all.
std::vector<Line> parse_conf(std::string_view bytes);

struct Conf {
  enum class State { read, absent, refused };

  std::string path;
  State state = State::absent;
  std::optional<Failure> problem;  // Set when there are no lines.
  std::vector<Line> lines;
};

// Finds and parses the files, in the order in which a name is looked up. There is always one, if only to say
// that it is absent. They are read afresh each time, so there is no state to lock or to inherit across a
// fork. Throws only when the process is out of descriptors or memory.
std::vector<Conf> read_confs(uint32_t api_major);

// The first of them, whose lines are the ones listed.
Conf read_conf(uint32_t api_major);

// Writes the file's problem and the lines' diagnoses to the log.
void log_diagnoses(const Conf& conf);

}  // namespace dapple::registry
