// Takes the place of key_proofs.cpp in a build without libsodium, where no adapter can have a key.
#include "base/failure.h"
#include "providers/net/key.h"

namespace dapple::net {

Key load_key() {
  throw Failure{error(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED), Step::file,
                "this build of Dapple cannot check keys", "build it again with libsodium-dev installed"};
}

void Proofs::sign(Greeting& /*greeting*/) noexcept {}
bool Proofs::check(const Greeting& greeting) noexcept { return greeting.has_proof == 0; }

}  // namespace dapple::net
