// Numbers and a process's own text, as people read them.
#pragma once

#include <string>
#include <string_view>

#include "dapl/objects/record_layout.h"

namespace dapple::datstat {

using record::Stamp;

inline constexpr Stamp second = 1'000'000'000;

// Every byte but printable ASCII becomes \xNN, and so does the backslash.
std::string escaped(std::string_view text);

template <size_t size>
std::string text_of(const record::Text<size>& text) {
  const std::string_view whole{text.data(), size};
  return escaped(whole.substr(0, whole.find('\0')));
}

std::string duration_text(Stamp duration);              // "41 s"
std::string bytes_text(double bytes);                   // "1.5 MiB"
std::string count_text(double count);                   // "12.3k"
std::string handle_text(uint64_t handle);               // As %p prints it.
std::string counted(uint64_t count, const char* noun);  // "1 endpoint", "2 endpoints"

const char* state_name(uint32_t endpoint_state);
const char* consumer_name(const record::Evd& evd);
std::string streams_text(uint32_t evd_flags);
std::string rights_text(uint32_t rights);

struct DetourName {
  const char* key;
  const char* words;
};
// By Detour.
inline constexpr std::array<DetourName, 3> detour_names{{
    {"no_direct_copy", "went through the ring for want of direct copies"},
    {"atomic_by_peer", "were atomics left to the peer, as the word is not in dapple_mem_alloc memory"},
    {"sent_again", "were sent again, as the peer had posted no receive"},
}};

}  // namespace dapple::datstat
