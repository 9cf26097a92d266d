// An EVD's view of its links: which to poll, and how their peers get its attention.
#pragma once

#include <array>
#include <vector>

#include "base/aligned.h"
#include "dapl/transport.h"
#include "providers/shm/handshake.h"

namespace dapple::shm {

class Adapter;
class ShmSource;

// The inbound or outbound half of a link. Everything here is under its source's lock.
class Half : public Interface {
 public:
  [[nodiscard]] ShmSource& source() const noexcept { return source_; }
  [[nodiscard]] BellAddress bell_address() const noexcept;

  // Does a little of what the peer has made possible, or all of it. Both return whether there was anything.
  virtual bool poll() noexcept = 0;
  virtual bool drain() noexcept = 0;

 protected:
  Half(ShmSource& source, std::atomic<uint32_t>& interest, bool awaited);
  ~Half() override;

  [[nodiscard]] bool is_awaited() const noexcept { return awaited_; }
  [[nodiscard]] bool is_streaming() const noexcept { return streaming_; }
  [[nodiscard]] bool is_polled() const noexcept;
  // After turning it on, look once more: the peer may just have missed the change.
  void set_awaited(bool wanted) noexcept;
  void allow_streaming(bool allowed) noexcept { may_stream_ = allowed; }
  // A link that is busy enough to pay for a remote fence lets its peer skip the ordinary one.
  void count_exchange() noexcept {
    if (--exchanges_to_stream_ == 0) [[unlikely]]
      start_streaming();
  }
  // Afterwards, whatever the peer believes to be delivered is visible here.
  void close() noexcept;

 private:
  friend ShmSource;

  void start_streaming() noexcept;
  void stop_streaming() noexcept;
  void publish() noexcept;

  ShmSource& source_;
  std::atomic<uint32_t>& interest_;
  uint32_t index_;
  uint32_t last_active_ = 0;  // In polls.
  uint32_t streaming_price_ = 1024;
  uint32_t exchanges_to_stream_ = streaming_price_;
  bool awaited_;
  bool hot_ = false;
  bool streaming_ = false;
  bool may_stream_ = false;
  bool closed_ = false;
};

class ShmSource final : public Source, public OwnsItsLines {
 public:
  ShmSource(Adapter& adapter, Lock& lock);
  ~ShmSource() override;

  [[nodiscard]] Lock& lock() const noexcept { return lock_; }

  // Without the lock. If so, the consumer or the next check of its attendance will find what has been marked.
  [[nodiscard]] bool is_being_polled() const noexcept {
    return board_.attendance.load() == Attendance::polling;
  }

  void poll() noexcept override;
  void drain() noexcept override { drain_all(); }
  void set_audience(Audience audience) noexcept override;
  [[nodiscard]] std::atomic<uint32_t>* futex() noexcept override { return &board_.futex; }

 private:
  friend Half;
  static constexpr size_t most_hot = 8;

  uint32_t attach(Half& half);
  void detach(Half& half) noexcept;
  bool promote(Half& half) noexcept;
  bool drain_all() noexcept;
  bool drain_marked() noexcept;
  void set_attendance(Attendance attendance) noexcept;
  void attend() noexcept;
  void schedule_check() noexcept;
  void check_attendance() noexcept;

  std::atomic<uint32_t> polls_{0};  // The progress thread reads it without the lock.
  Attendance attendance_ = Attendance::absent;
  uint32_t hot_count_ = 0;
  std::array<Half*, most_hot> hot_{};
  Adapter& adapter_;
  Lock& lock_;
  uint32_t board_index_;
  Board& board_;
  std::vector<Half*> halves_;
  std::vector<uint32_t> free_indices_;

  uint32_t polls_while_absent_ = 0;
  bool checking_ = false;
  // Left to the progress thread.
  alignas(cache_line) std::atomic<uint32_t> polls_to_attend_;
  uint32_t polls_at_last_check_ = 0;
  Timer check_timer_;
  Task start_checks_;
};

inline bool Half::is_polled() const noexcept { return hot_ && source_.attendance_ == Attendance::polling; }

}  // namespace dapple::shm
