// Whatever a TCP peer sends to the socket connection manager, in whatever pieces.
#include <algorithm>
#include <cstdlib>

#include "providers/verbs/scm_wire.h"

namespace {

using namespace dapple::verbs::scm;

void check(bool promise) {
  if (!promise) std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto bytes = std::as_bytes(std::span{data, size});
  Message message;
  const Decoded decoded = decode(bytes, message);
  // A session's buffer must never fill without a verdict.
  check(decoded.outcome != Decoded::incomplete || size < longest_message);
  check((decoded.outcome == Decoded::invalid) == (decoded.problem != nullptr));
  if (decoded.outcome != Decoded::complete) return 0;

  check(message.data_size <= most_data);
  check(std::ranges::equal(message.private_data(), bytes.last(message.data_size)));
  Message other;
  for (size_t part = 0; part < header_size + message.data_size; ++part) {
    check(decode(bytes.first(part), other).outcome == Decoded::incomplete);
  }

  std::array<std::byte, longest_message> first{};
  std::array<std::byte, longest_message> second{};
  const auto encoded = encode(message, message.version, first);
  check(decode(encoded, other).outcome == Decoded::complete);
  check(std::ranges::equal(encoded, encode(other, other.version, second)));
  return 0;
}
