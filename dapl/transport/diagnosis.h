// What a transport tells the core for the sake of the log and of datstat. None of it changes behaviour.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/failure.h"

namespace dapple {

// Why a connection failed. The core adds the adapter, the peer and the event, and logs it as one line. Every
// pointer here is to a string constant.
class Cause {
 public:
  Cause() = default;
  // `step` completes "while ...". `cure` is an instruction, or empty. The reason may use %m.
  Cause(const char* step, const char* cure, const char* reason_format, ...) noexcept
      __attribute__((format(printf, 4, 5)));
  // The reason is the system's text for an errno.
  static Cause of_error(const char* step, const char* cure, int error_number) noexcept;
  static Cause of(const char* step, const Failure& failure) noexcept;

  explicit operator bool() const noexcept { return reason_[0] != '\0'; }
  [[nodiscard]] const char* step() const noexcept { return step_; }
  [[nodiscard]] const char* reason() const noexcept { return reason_.data(); }
  [[nodiscard]] const char* cure() const noexcept { return cure_; }

 private:
  const char* step_ = "";
  const char* cure_ = "";
  std::array<char, 240> reason_{};
};

// What several transports say.
inline constexpr const char* while_connecting = "connecting";
inline constexpr const char* while_connected = "connected";
inline constexpr const char* while_awaiting_answer = "waiting for the peer to accept";
inline constexpr const char* see_peers_log = "see the peer's log, with DAPPLE_LOG=warning";
inline constexpr const char* use_one_release = "use the same release of Dapple on both sides";
inline constexpr const char* find_why_peer_ended =
    "find out why it ended: see its output, and its host's dmesg";

// Both texts are string constants.
struct LinkFacts {
  const char* transport = "";  // One word: "shm", "tcp", "fabric" or "verbs".
  const char* route = "";      // How data travels, if there is a choice, and why if that is the slow way.
  pid_t peer_process = 0;      // Zero unless it is known to be on this host.
};

// Why a request took a slower route than the transport's best.
enum class Detour : uint8_t {
  no_direct_copy,  // It went through a ring, and so needed the peer to run. LinkFacts::route says why.
  atomic_by_peer,  // Its word is not in dapple_mem_alloc memory.
  sent_again,      // It found no receive, or followed one that did.
};
inline constexpr size_t detour_kinds = 3;

}  // namespace dapple
