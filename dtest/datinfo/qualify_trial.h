// One case of --qualify, as either of its two processes sees it. Failures throw Error.
#pragma once

#include <array>
#include <cstring>
#include <span>

#include "dtest/common/buffer.h"
#include "dtest/common/channel.h"

namespace dapple::datinfo {

// The adapter does not claim to have the feature.
struct NotOffered : tool::Error {
  using Error::Error;
};

// The other side has ended the case early.
struct Abandoned : tool::Error {
  Abandoned() : Error{""} {}
};

// All that crosses the side channel, so that a side which fails never leaves the two out of step.
struct Note {
  enum Kind : uint8_t { step, passed, not_offered, failed, abandoned };

  static Note of(Kind kind, const std::string& text);
  // With nothing in it that a terminal would obey.
  [[nodiscard]] std::string text() const;

  Kind kind = step;
  std::array<char, 255> bytes{};
};

class Trial {
 public:
  using Segments = std::span<const DAT_LMR_TRIPLET>;
  static constexpr DAT_TIMEOUT patience = 20'000'000;

  // `peers_verdict` is set if that arrives early.
  Trial(const std::string& name, const tool::Channel& channel, bool leading, Note& peers_verdict);

  template <class Value>
  [[nodiscard]] Value swap(const Value& mine) const {
    static_assert(sizeof mine <= sizeof Note::bytes);
    Note note;
    std::memcpy(note.bytes.data(), &mine, sizeof mine);
    note = swap_notes(note);
    Value theirs;
    std::memcpy(&theirs, note.bytes.data(), sizeof theirs);
    return theirs;
  }
  // Returns when both sides have called it.
  void meet() const { static_cast<void>(swap_notes({})); }

  static void require(bool condition, const std::string& otherwise);
  static void require_feature(bool offered);
  [[nodiscard]] bool says(const char* attribute) const;

  // The leader calls, and the other side listens. `connect` takes all these steps.
  void create_endpoint(DAT_SRQ_HANDLE shared = DAT_HANDLE_NULL);
  void call(std::span<const std::byte> data = {}, DAT_TIMEOUT timeout = patience);
  [[nodiscard]] DAT_CR_HANDLE next_request(DAT_EVENT_NUMBER number = DAT_CONNECTION_REQUEST_EVENT) const;
  void connect(DAT_SRQ_HANDLE shared = DAT_HANDLE_NULL);

  void receive(Segments segments) const;
  void send(Segments segments, unsigned flags = 0) const;
  void write(Segments segments, const DAT_RMR_TRIPLET& target, unsigned flags = 0) const;
  void read(Segments segments, const DAT_RMR_TRIPLET& source, unsigned flags = 0) const;

  // Each takes the next event of its EVD, which must be a success.
  DAT_EVENT received(size_t length, DAT_EVENT_NUMBER number = DAT_DTO_COMPLETION_EVENT) const;
  void finished(DAT_EVENT_NUMBER number = DAT_DTO_COMPLETION_EVENT) const;
  DAT_EVENT expect(DAT_EVENT_NUMBER number) const;
  void expect_end() const;
  // Returns once all that the leader has posted has reached the other side's memory.
  void settle() const;

  const bool leads;
  tool::Adapter adapter;
  DAT_EP_ATTR attributes;  // For the endpoint.
  tool::Evd receives;
  tool::Evd requests;
  tool::Evd connection;
  tool::Evd arrivals;
  tool::Psp listener;
  tool::Srq shared_queue;
  tool::Ep ep;

 private:
  [[nodiscard]] Note swap_notes(const Note& mine) const;

  const tool::Channel& channel_;
  Note& peers_verdict_;
};

struct Case {
  const char* name;
  void (*run)(Trial& trial);
};

std::span<const Case> cases();

}  // namespace dapple::datinfo
