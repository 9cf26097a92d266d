// The one part of a librdmacm handshake that the kernel does not parse for us. The first byte is the status.
#include <cstdlib>

#include "providers/verbs/cma_wire.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace dapple;
  if (size == 0) return 0;
  const PrivateData bytes = std::as_bytes(std::span{data, size}).subspan(1);
  const auto [ending, reason] = verbs::cma::read_rejection(static_cast<int8_t>(data[0]), bytes);
  if (reason.empty()) return 0;
  const bool inside = reason.data() == bytes.data() + 4 && reason.size() + 4 <= bytes.size();
  if (ending != Ending::rejected || !inside || reason.size() > verbs::cma::most_reject_data) std::abort();
  return 0;
}
