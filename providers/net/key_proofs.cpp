#include <sodium.h>

#include <utility>

#include "providers/net/key.h"
#include "providers/net/key_file.h"
#include "providers/net/random.h"

namespace dapple::net {
namespace {

static_assert(sizeof(Key::secret) == crypto_auth_KEYBYTES);
static_assert(sizeof(Key::secret) == crypto_hash_sha256_BYTES);
static_assert(sizeof(Greeting::Proof) == crypto_auth_BYTES);

const unsigned char* bytes_of(const void* object) { return static_cast<const unsigned char*>(object); }

}  // namespace

Key load_key() {
  Key key{key_file_path(), {}};
  const std::string text = read_key_file(key.file, [] {
    const auto secret = random_value<decltype(Key::secret)>();
    std::array<char, 2 * sizeof secret + 1> digits{};
    return std::string{sodium_bin2hex(digits.data(), digits.size(), secret.data(), secret.size())};
  });
  crypto_hash_sha256(key.secret.data(), bytes_of(text.data()), text.size());
  return key;
}

// What is authenticated is the greeting with the previous proof in place of its own.
void Proofs::sign(Greeting& greeting) noexcept {
  if (key_ == nullptr) return;
  greeting.has_proof = 1;
  greeting.proof = previous_;
  crypto_auth(previous_.data(), bytes_of(&greeting), sizeof greeting, key_->secret.data());
  greeting.proof = previous_;
}

bool Proofs::check(const Greeting& greeting) noexcept {
  if (key_ == nullptr) return greeting.has_proof == 0;
  Greeting covered = greeting;
  covered.proof = std::exchange(previous_, greeting.proof);
  return crypto_auth_verify(greeting.proof.data(), bytes_of(&covered), sizeof covered, key_->secret.data()) ==
         0;
}

}  // namespace dapple::net
