#include "providers/shm/handshake.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstring>

#include "base/log.h"

namespace dapple::shm {
namespace {

constexpr size_t preamble_size = offsetof(Message, greeting);

struct alignas(cmsghdr) FileSpace {
  std::array<char, CMSG_SPACE(sizeof(int) * std::tuple_size_v<decltype(Received::files)>)> bytes{};
};

int with_name(int (*call)(int, const sockaddr*, socklen_t), const Fd& socket, DAT_CONN_QUAL qualifier) {
  sockaddr_un name{};
  name.sun_family = AF_UNIX;
  const int length =
      std::snprintf(&name.sun_path[1], sizeof name.sun_path - 1, "dapple/%u/%" PRIu64, geteuid(), qualifier);
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + static_cast<size_t>(length));
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&name), size) == 0 ? 0 : errno;
}

bool in_range(BellAddress bell) { return bell.board < board_count && bell.mark < mark_count; }

}  // namespace

void Message::set_data(PrivateData given) noexcept {
  data_size = static_cast<uint32_t>(given.size());
  std::ranges::copy(given, data.begin());
}

Reading parse_message(std::span<const std::byte> bytes, Message& message) noexcept {
  if (bytes.size() < preamble_size) return Reading::malformed;
  message = {};
  std::memcpy(static_cast<void*>(&message), bytes.data(), std::min(bytes.size(), sizeof message));
  if (message.magic != Message::dapple) return Reading::malformed;
  if (message.version != protocol_version) return Reading::other_version;

  const size_t expected = message.type == Message::Type::doorbell ? preamble_size : sizeof message;
  const bool sound = bytes.size() == expected && message.data_size <= message.data.size() &&
                     in_range(message.greeting.inbound) && in_range(message.greeting.outbound);
  return sound ? Reading::message : Reading::malformed;
}

Cause objection(const char* step, Reading reading, const Message& message) noexcept {
  if (reading != Reading::other_version) return {step, use_one_release, "the peer sent a malformed message"};
  return {step, use_one_release,
          "the peer speaks version %u of the shared-memory protocol and this library version %u",
          message.version, protocol_version};
}

Reading receive_message(const Fd& socket, Received& received) noexcept {
  std::array<std::byte, sizeof(Message) + 1> bytes{};
  iovec space{bytes.data(), bytes.size()};
  FileSpace files;
  msghdr header{};
  long size = 0;
  // A peer that closes with messages unread causes one reset, ahead of what it has sent.
  do {
    header = {};
    header.msg_iov = &space;
    header.msg_iovlen = 1;
    header.msg_control = files.bytes.data();
    header.msg_controllen = files.bytes.size();
    size = syscall(SYS_recvmsg, socket.get(), &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  } while (size < 0 && errno == ECONNRESET);
  if (size < 0) return errno == EAGAIN ? Reading::nothing_yet : Reading::ended;

  received.files = {};
  if (const cmsghdr* attached = CMSG_FIRSTHDR(&header);
      attached != nullptr && attached->cmsg_type == SCM_RIGHTS) {
    const size_t count = (attached->cmsg_len - CMSG_LEN(0)) / sizeof(int);
    for (size_t index = 0; index < count; ++index) {
      int file = -1;
      std::memcpy(&file, CMSG_DATA(attached) + index * sizeof file, sizeof file);
      received.files[index].reset(file);
    }
  }
  if (size == 0) return Reading::ended;
  const Reading reading = parse_message({bytes.data(), static_cast<size_t>(size)}, received.message);
  if ((header.msg_flags & MSG_CTRUNC) != 0) {
    log(received.message.type == Message::Type::ring_offer ? Level::info : Level::error,
        "a peer's shared memory could not be received; raise the open-file limit (ulimit -n)");
  }
  return reading;
}

int send_message(const Fd& socket, const Message& message, std::initializer_list<int> files) noexcept {
  iovec bytes{const_cast<Message*>(&message),
              message.type == Message::Type::doorbell ? preamble_size : sizeof message};
  FileSpace space;
  msghdr header{};
  header.msg_iov = &bytes;
  header.msg_iovlen = 1;
  if (files.size() != 0) {
    header.msg_control = space.bytes.data();
    header.msg_controllen = CMSG_SPACE(files.size() * sizeof(int));
    auto* attached = reinterpret_cast<cmsghdr*>(space.bytes.data());
    attached->cmsg_level = SOL_SOCKET;
    attached->cmsg_type = SCM_RIGHTS;
    attached->cmsg_len = CMSG_LEN(files.size() * sizeof(int));
    std::memcpy(CMSG_DATA(attached), files.begin(), files.size() * sizeof(int));
  }
  return syscall(SYS_sendmsg, socket.get(), &header, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0 ? 0 : errno;
}

Fd create_socket() {
  return Fd::checked(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "socket");
}

int bind_socket(const Fd& socket, DAT_CONN_QUAL qualifier) noexcept {
  return with_name(bind, socket, qualifier);
}

int connect_socket(const Fd& socket, DAT_CONN_QUAL qualifier) noexcept {
  return with_name(connect, socket, qualifier);
}

std::optional<pid_t> trusted_process(const Fd& socket) noexcept {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
  if (peer.uid == geteuid()) return peer.pid;
  log(Level::warning, "refused process %d, which belongs to user %u", peer.pid, peer.uid);
  return std::nullopt;
}

}  // namespace dapple::shm
