// The user's key, and proving to a peer that this side holds it. This admits peers; it hides nothing.
#pragma once

#include <array>
#include <string>

#include "providers/net/greeting.h"

namespace dapple::net {

struct Key {
  std::string file;
  std::array<unsigned char, 32> secret;
};

// From DAPPLE_KEY_FILE or the user's configuration folder, where it is made on first use. Throws a Failure
// at Step::file.
Key load_key();

// One side's view of one handshake. Each greeting's proof covers that greeting and the proof before it. Both
// sides put a fresh nonce into their first, so from the second on no proof is of any use in another
// handshake.
class Proofs {
 public:
  // Without a key, it proves nothing and asks for no proof.
  explicit Proofs(const Key* key) noexcept : key_{key} {}

  void sign(Greeting& greeting) noexcept;
  [[nodiscard]] bool check(const Greeting& greeting) noexcept;

 private:
  const Key* key_;
  Greeting::Proof previous_{};
};

}  // namespace dapple::net
