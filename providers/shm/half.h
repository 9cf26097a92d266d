// The inbound or outbound half of a link, as its EVD's source sees it, and what it asks its peer to tell it.
// The other side is in bell.h.
#pragma once

#include "providers/shm/source.h"

namespace dapple::shm {

// Everything here is under the source's lock.
class Half : public Interface {
 public:
  enum class Found { nothing, work, receive };

  [[nodiscard]] ShmSource& source() const noexcept { return source_; }
  [[nodiscard]] BellAddress bell_address() const noexcept;
  // Names the process that sends to an inbound half, once it is open. Zero for any other half.
  [[nodiscard]] uint32_t sender() const noexcept { return sender_; }

  // Does a little of what the peer has made possible.
  virtual Found poll() noexcept = 0;
  // Does all of it. Returns whether work had been stranded: left here for a consumer that stopped polling.
  virtual bool drain() noexcept = 0;

 protected:
  // What it is waiting for the peer to make possible.
  enum class Need : uint8_t {
    nothing,
    completions,  // Only the consumer would notice them.
    progress,     // It must go on even if the consumer makes no call.
  };

  Half(ShmSource& source, std::atomic<uint32_t>& bell_flags, Need need);
  ~Half() override;

  [[nodiscard]] Need need() const noexcept { return need_; }
  [[nodiscard]] bool is_streaming() const noexcept { return streaming_; }
  [[nodiscard]] bool is_polled() const noexcept {
    return hot_ && source_.attendance() == Attendance::polling;
  }

  // For an outbound half. After raising it, look once more: the peer may just have missed the change. That is
  // needless if `may_go_untold`.
  void set_need(Need need) noexcept;
  // Whether the peer need not ring: this side wants nothing, or is sure to look before it matters.
  [[nodiscard]] bool may_go_untold() const noexcept {
    return need_ == Need::nothing || is_polled() ||
           (hot_ && need_ == Need::completions && source_.attendance() == Attendance::absent);
  }
  // Polls pass this half by until that header has that serial number.
  void look_out_for(const std::atomic<uint64_t>& header, uint8_t serial, const void* also) noexcept {
    Lookout& lookout = *lookout_;
    lookout.header = &header;
    lookout.also = also;
    lookout.serial = serial;
  }

  void set_sender(uint32_t sender) noexcept { sender_ = sender; }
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

  [[nodiscard]] bool is_listed() const noexcept { return lookout_ != &cold_lookout_; }
  void start_streaming() noexcept;
  // After a change that may concern the peer. Returns whether the fence that follows must be a remote one.
  [[nodiscard]] bool republish() noexcept;
  void publish() noexcept;

  ShmSource& source_;
  std::atomic<uint32_t>& bell_flags_;
  Lookout* lookout_ = &cold_lookout_;  // Or one of the source's.
  uint32_t index_;
  uint32_t sender_ = 0;
  uint32_t last_active_ = 0;  // In the source's passes.
  uint32_t streaming_price_ = 1024;
  uint32_t exchanges_to_stream_ = streaming_price_;
  Need need_;
  bool hot_ = false;
  bool streaming_ = false;
  bool may_stream_ = false;
  bool closed_ = false;
  Lookout cold_lookout_;
};

}  // namespace dapple::shm
