// One end of one connection: it plays its part of a Script, and checks every event and byte against it.
#pragma once

#include <deque>

#include "test/soak/script.h"
#include "test/support/side.h"

namespace dapple::test::soak {

// The private data of a connection request and of its answer.
struct Greeting {
  uint64_t seed;
  DAT_RMR_TRIPLET exposed;
};

Greeting greeting_in(const void* data, DAT_COUNT size);

// Memory that outlives its region, to show that nothing lands once that is freed.
class Arena {
 public:
  Arena(size_t size, bool is_mappable);
  ~Arena();
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  void enroll(const Side& side);
  // Frees the region, if there is one, and wipes the memory.
  void retire();
  void expect_untouched() const;

  Buffer buffer;

 private:
  bool is_mappable_;
};

struct Tally {
  uint64_t conversations = 0;
  uint64_t whole = 0;
  uint64_t cut_short = 0;  // Though the script had no mischief.
  uint64_t completions = 0;
  uint64_t bytes = 0;

  Tally& operator+=(const Tally& other);
};

class Conversation {
 public:
  Conversation(const Side& side, uint64_t seed, bool is_active);

  void connect(const Address& address);
  void accept(DAT_CR_HANDLE request, const Greeting& greeting);
  // Goes on until the connection has ended, and frees all but the memory.
  Tally finish();
  void expect_memory_untouched() const;
  [[nodiscard]] std::string describe_state() const;

 private:
  struct Request {
    size_t index;
    std::vector<uint8_t> fetched;
  };

  [[nodiscard]] Buffer slot_of(const Arena& box, size_t index) const;
  void create_objects();
  void free_objects();
  void post_receives();
  void post_requests();
  DAT_RETURN post(const Step& step, const Buffer& local) const;
  void do_mischief();
  bool next(DAT_EVENT& event);
  void take(const DAT_EVENT& event);
  void take_receive(const DAT_EVENT& event);
  void take_request(const DAT_EVENT& event);
  void check_oldest_request();
  [[nodiscard]] bool awaits_completions() const;

  const Side& side_;
  const uint64_t seed_;
  const bool is_active_;
  const Script script_{seed_};
  const Part& mine_ = script_.parts.at(is_active_ ? 0 : 1);
  const Part& theirs_ = script_.parts.at(is_active_ ? 1 : 0);
  Random random_{seed_};
  Arena exposed_;
  Arena inbox_;
  Arena outbox_;
  DAT_EVD_HANDLE evd_ = DAT_HANDLE_NULL;
  DAT_SRQ_HANDLE srq_ = DAT_HANDLE_NULL;
  DAT_EP_HANDLE ep_ = DAT_HANDLE_NULL;
  DAT_RMR_TRIPLET remote_{};

  std::vector<uint8_t> remote_model_{script_.exposed.begin(), script_.exposed.end()};
  std::vector<const Step*> arrivals_;  // Those of their steps that take a receive.
  std::deque<Request> requests_;
  size_t steps_posted_ = 0;
  size_t receives_posted_ = 0;
  size_t receives_completed_ = 0;
  size_t messages_received_ = 0;
  bool has_request_failed_ = false;
  bool has_done_mischief_ = false;
  bool is_established_ = false;
  bool is_leaving_ = false;
  bool has_ended_ = false;
  Tally tally_{.conversations = 1};
};

}  // namespace dapple::test::soak
