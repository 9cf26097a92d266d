// dapple-shm's socket messages: any bytes parse, and one that is accepted is safe to use and to pass on.
#include <sys/socket.h>

#include <cstdlib>
#include <cstring>

#include "providers/shm/handshake.h"

namespace {

using namespace dapple;
using namespace dapple::shm;

void require(bool condition) {
  if (!condition) std::abort();
}

std::array<Fd, 2> socket_pair() {
  std::array<int, 2> ends{};
  require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) == 0);
  return {Fd{ends[0]}, Fd{ends[1]}};
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const std::array<Fd, 2> ends = socket_pair();
  Message message;
  const Reading reading = parse_message(std::as_bytes(std::span{data, size}), message);

  // The socket cuts a long message short, which must not change the verdict.
  Received received;
  if (size != 0 && send(ends[0].get(), data, size, 0) > 0)
    require(receive_message(ends[1], received) == reading);
  if (reading != Reading::message) return 0;

  require(message.magic == Message::dapple && message.version == protocol_version);
  require(message.private_data().size() <= most_private_data);
  for (const BellAddress bell : {message.greeting.inbound, message.greeting.outbound}) {
    require(bell.board < board_count && bell.mark < mark_count);
  }
  std::array<uint8_t, sizeof(Message) + 1> again{};
  require(send_message(ends[0], message) == 0);
  require(recv(ends[1].get(), again.data(), again.size(), 0) == static_cast<ssize_t>(size));
  require(std::memcmp(again.data(), data, size) == 0);
  return 0;
}
