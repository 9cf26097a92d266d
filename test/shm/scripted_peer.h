// A peer with no adapter behind it. It speaks dapple-shm's protocol by hand, so it can get it wrong.
#pragma once

#include "providers/shm/handshake.h"
#include "providers/shm/mapping.h"
#include "test/support/side.h"

namespace dapple::test {

Fd call(const Address& listener, Where where = {});
// Waits for the next message, or for the end of the connection.
shm::Reading hear(const Fd& socket, shm::Received& received, Where where = {});

class ScriptedPeer {
 public:
  ScriptedPeer();

  // A sound request, and the segment that must come first with it.
  [[nodiscard]] shm::Message request() const;
  [[nodiscard]] const Fd& adapter_file() const { return adapter_file_; }

  // Replaces any earlier connection. `victim` takes its ESTABLISHED event.
  void connect(const Listener& listener, const Endpoint& victim, Where where = {});
  void hang_up() { socket_.reset(); }
  // Makes a region of the victim's adapter look like one of this peer's.
  shm::KeyEntry& copy_key(uint32_t key);
  // Fills in the next slot's header, and rings the doorbell. `length` is of a payload in the slot.
  void publish(shm::Kind kind, uint8_t length = 0);
  void ring(bool inbound = true) const;

  [[nodiscard]] const Fd& socket() const { return socket_; }
  [[nodiscard]] shm::AdapterSegment& adapter() const { return adapter_.as<shm::AdapterSegment>(); }
  [[nodiscard]] shm::ConnectionSegment& segment() const { return connection_.as<shm::ConnectionSegment>(); }
  [[nodiscard]] shm::Lane to_victim() const { return {segment(), 0}; }
  [[nodiscard]] shm::Lane from_victim() const { return {segment(), 1}; }
  [[nodiscard]] shm::Slot& next_slot() const { return to_victim().slot(sent_); }
  [[nodiscard]] shm::Board& victims_board(bool inbound) const;

  shm::Greeting greeting{};
  uint32_t turn = 0;          // Of the next slot that takes one.
  uint32_t riding_count = 0;  // Of consumed slots, for the slots that take none.
  uint8_t flags = 0;
  bool rings_doorbell = true;  // Otherwise it only marks itself for the victim's next poll.

 private:
  Fd adapter_file_;
  shm::Mapping adapter_;
  shm::Mapping connection_;
  shm::Mapping victims_adapter_;
  shm::Greeting victims_greeting_{};
  Fd socket_;
  uint32_t sent_ = 0;
};

}  // namespace dapple::test
