// Whatever datagram reaches ucm's management queue pair, and whatever a client gives as an address.
#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "providers/verbs/ucm_wire.h"

namespace {

using namespace dapple;
using namespace dapple::verbs;

void check(bool promise) {
  if (!promise) std::abort();
}

void try_as_address(std::span<const std::byte> bytes) {
  std::array<std::byte, sizeof(sockaddr_in6)> given{};
  std::copy_n(bytes.begin(), std::min(bytes.size(), given.size()), given.begin());
  const std::optional<ucm::Station> station = ucm::station_at(Address::of(given));
  check(!station || scm::is_queue_number(station->queue_number));
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto bytes = std::as_bytes(std::span{data, size});
  try_as_address(bytes);
  ucm::Message message;
  if (ucm::decode(bytes, message) != nullptr) return 0;
  check(message.body.data_size <= size - scm::header_size);
  check(std::ranges::equal(message.body.private_data(),
                           bytes.subspan(scm::header_size, message.body.data_size)));

  // Every refusal that we would send is one that we would take.
  ucm::Message refusal = ucm::in_answer_to(message, {.lid = 1, .queue_number = 2}, 0);
  refusal.operation = ucm::Operation::refuse;
  std::array<std::byte, scm::longest_message> buffer{};
  ucm::Message heard;
  check(ucm::decode(ucm::encode(refusal, buffer), heard) == nullptr);
  check(heard.destination.port == message.source.port && heard.destination.id == message.source.id);
  check(heard.destination_queue_number == message.sender.queue_number);
  return 0;
}
