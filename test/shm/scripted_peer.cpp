#include "test/shm/scripted_peer.h"

#include <poll.h>
#include <sys/stat.h>

#include <cstring>

namespace dapple::test {

using Type = shm::Message::Type;

Fd call(const Address& listener, Where where) {
  Fd socket = shm::create_socket();
  require(shm::connect_socket(socket, listener.qualifier) == 0, "the listener takes a call", where);
  return socket;
}

shm::Reading hear(const Fd& socket, shm::Received& received, Where where) {
  pollfd watched{socket.get(), POLLIN, 0};
  require(poll(&watched, 1, static_cast<int>(patient_timeout() / 1000)) == 1, "the socket is answered",
          where);
  return shm::receive_message(socket, received);
}

ScriptedPeer::ScriptedPeer()
    : adapter_file_{shm::create_memory_file("scripted-adapter", sizeof(shm::AdapterSegment))},
      adapter_{adapter_file_, sizeof(shm::AdapterSegment)} {
  struct stat pid_namespace {};
  require(stat("/proc/self/ns/pid", &pid_namespace) == 0, "/proc is mounted");
  greeting.identity.id = address_of(adapter_.start());
  greeting.identity.id_address = address_of(&greeting.identity.id);
  greeting.identity.pid_namespace = pid_namespace.st_ino;
  greeting.identity.allows_direct_copy = 1;
  greeting.link = 1;
}

shm::Message ScriptedPeer::request() const {
  return {.type = Type::connection_request, .greeting = greeting};
}

void ScriptedPeer::connect(const Listener& listener, const Endpoint& victim, Where where) {
  const Fd file = shm::create_memory_file("scripted-connection", sizeof(shm::ConnectionSegment));
  connection_ = shm::Mapping{file, sizeof(shm::ConnectionSegment)};
  sent_ = 0;
  socket_ = call(listener.address, where);
  require(shm::send_message(socket_, request(), {adapter_file_.get(), file.get()}) == 0, "it can ask", where);
  ok(victim.accept(listener.next_request(where)), where);

  shm::Received answer;
  require(hear(socket_, answer, where) == shm::Reading::message && answer.message.type == Type::accept,
          "the request is accepted", where);
  if (victims_adapter_.start() == nullptr) victims_adapter_ = {answer.files[0], sizeof(shm::AdapterSegment)};
  victims_greeting_ = answer.message.greeting;
  require(shm::send_message(socket_, {.type = Type::ready}) == 0, "it can confirm", where);
  victim.expect(DAT_CONNECTION_EVENT_ESTABLISHED, where);
}

shm::KeyEntry& ScriptedPeer::copy_key(uint32_t key) {
  shm::KeyEntry& entry = adapter().keys[key % shm::key_count];
  std::memcpy(static_cast<void*>(&entry),
              &victims_adapter_.as<shm::AdapterSegment>().keys[key % shm::key_count], sizeof entry);
  entry.zone = greeting.zone;
  return entry;
}

void ScriptedPeer::publish(shm::Kind kind, uint8_t length) {
  shm::Slot& slot = next_slot();
  slot.header = to_word(shm::Header{static_cast<uint8_t>(++sent_), kind, flags, length,
                                    shm::takes_turn(kind) ? turn++ : riding_count});
  ring();
}

void ScriptedPeer::ring(bool inbound) const {
  const shm::BellAddress bell = inbound ? victims_greeting_.inbound : victims_greeting_.outbound;
  shm::Board& board = victims_board(inbound);
  board.marks[bell.mark / 64] |= uint64_t{1} << bell.mark % 64;
  board.marked_words |= uint64_t{1} << bell.mark / 64;
  if (rings_doorbell) shm::send_message(socket_, {.type = Type::doorbell});
}

shm::Board& ScriptedPeer::victims_board(bool inbound) const {
  const shm::BellAddress bell = inbound ? victims_greeting_.inbound : victims_greeting_.outbound;
  return victims_adapter_.as<shm::AdapterSegment>().boards[bell.board];
}

}  // namespace dapple::test
