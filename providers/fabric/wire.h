// What dapple-fabric adds to the network protocol, whose version covers it.
//
// A connection's frames travel in letters: untagged messages into buffers of the adapter's own. A bulk is a
// tagged message that follows the letter that announces it. The TCP socket that carried the greetings stays
// open for notes, and its end reports the peer's.
#pragma once

#include "providers/net/wire.h"

namespace dapple::fabric {

using net::Bytes;

struct Envelope {
  uint32_t channel;   // The receiver's token for the connection.
  uint32_t sequence;  // Counts each side's letters from zero. Providers may complete them out of order.
  uint32_t taken;     // How many of the other side's letters the sender has finished with.
  uint32_t
      bulk_length;  // Also in the last frame, but a bulk must be received even if its connection has gone.

  // Slingshot's tags have only 48 bits.
  [[nodiscard]] uint64_t bulk_tag() const noexcept { return uint64_t{channel} << 8 | (sequence & 0xff); }
};

inline constexpr size_t most_letter = sizeof(Envelope) + net::most_batch;

// Letters that may be sent and not yet taken. As many again are allowed that only say what has been taken.
inline constexpr uint32_t window = 16;

// Not every provider can wake a sleeper, and the others are slower if they must be ready to. So an adapter
// says when it stops polling for a connection, and the peer then rings. Each side begins asleep.
struct Note {
  enum class Kind : uint32_t {
    asleep,    // Having taken `count` letters.
    ring,      // Poll until you have taken `count` letters.
    farewell,  // After `count` letters. `outcome` is the session's last frame.
    closed,    // The connection ends, but the adapter lives on and still receives bulks.
  };

  Kind kind = Kind::asleep;
  uint32_t count = 0;
  net::Frame outcome{};
};

}  // namespace dapple::fabric
