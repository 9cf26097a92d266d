// Makes a thread that polls in vain yield, but only while other threads want its processor.
#pragma once

#include <cstdint>

namespace dapple {

class IdlePolling {
 public:
  static void worked() noexcept { empty_polls = 0; }
  // With no lock held.
  static void found_nothing() noexcept {
    if ((++empty_polls & (polls_per_check - 1)) == 0) [[unlikely]]
      check();
  }

 private:
  // Powers of two.
  static constexpr uint32_t polls_when_alone = 256;
  static constexpr uint32_t polls_when_crowded = 32;
  static void check() noexcept;
  __attribute__((tls_model("initial-exec"))) static constinit inline thread_local uint32_t empty_polls = 0;
  __attribute__((tls_model("initial-exec"))) static constinit inline thread_local uint32_t polls_per_check =
      polls_when_alone;
};

}  // namespace dapple
