// A shared receive queue. Its lock is taken after the EVDs'.
#pragma once

#include <memory>
#include <vector>

#include "dapl/memory/pz.h"
#include "dapl/objects/object.h"
#include "dapl/objects/record.h"
#include "dapl/transport/transport.h"

namespace dapple {

class Srq final : public Object {
 public:
  static constexpr DAT_HANDLE_TYPE type = DAT_HANDLE_TYPE_SRQ;
  static constexpr DAT_RETURN_SUBTYPE role = DAT_INVALID_HANDLE_SRQ;

  Srq(Ia& ia, const Pz& pz, uint32_t depth, uint32_t max_segments);
  ~Srq() override;

  [[nodiscard]] uint32_t max_segments() const noexcept { return max_segments_; }
  // Whether an endpoint of that zone, which may be null, can draw on this queue.
  [[nodiscard]] bool serves(const Pz* pz) const noexcept;
  [[nodiscard]] uint32_t zone_number() const noexcept { return zone_number_; }
  [[nodiscard]] SharedQueue& shared_queue() const noexcept { return *shared_queue_; }

  // Under the lock.
  DAT_RETURN post(uint32_t count, const Segment* segments, DAT_DTO_COOKIE cookie) noexcept;
  // Without it. Moves a buffer into `work`: see WorkQueue::claim_shared.
  [[nodiscard]] bool take(uint32_t chosen, Work& work) noexcept;

  // ---- Under the adapter's mutex, with no other lock ----

  [[nodiscard]] uint32_t depth() const noexcept { return depth_; }
  // Whether the core stands in for something that the device cannot do, and so must see every arrival.
  [[nodiscard]] bool needs_progress() const noexcept { return needs_progress_; }
  // Accounts for the buffers that messages have taken so far, and returns how many still count as
  // outstanding.
  uint32_t catch_up() noexcept;
  DAT_RETURN resize(uint32_t depth);
  void set_low_watermark(uint32_t watermark) noexcept;
  // A device signals when a message starts to fill a buffer, and only once. The core counts that buffer when
  // the message ends, so from the signal on it must watch for itself.
  void take_over_watching() noexcept;
  [[nodiscard]] DAT_SRQ_PARAM describe() noexcept;
  // Brings its entry in the record up to date, and returns whether that has changed.
  bool sample() noexcept {
    entry_->depth = depth_;
    return dapple::sample(entry_->available, available_);
  }

 private:
  static constexpr uint32_t none = UINT32_MAX;
  // A slot's index is its token. It is in the posting-order list, or in the free list through `next`.
  struct Slot {
    uint32_t previous = none;
    uint32_t next = none;
    bool posted = false;
  };

  [[nodiscard]] Work& work_at(uint32_t token) noexcept;
  void grow_pool(uint32_t size);
  void offer_waiting() noexcept;
  void check_low_watermark() noexcept;
  void update_progress() noexcept;

  std::vector<Slot> slots_;
  std::vector<uint64_t> storage_;
  uint32_t oldest_ = none;
  uint32_t newest_ = none;
  uint32_t first_unoffered_ = none;
  uint32_t first_free_ = none;
  uint32_t available_ = 0;
  uint32_t depth_;
  uint32_t max_segments_;
  uint32_t low_watermark_ = 0;
  bool watermark_armed_ = false;
  bool device_watches_ = false;
  bool holding_back_ = false;
  bool needs_progress_ = false;

  DAT_PZ_HANDLE pz_handle_;
  uint32_t zone_number_;
  std::shared_ptr<Zone> zone_;
  std::unique_ptr<SharedQueue> shared_queue_;
  Task progress_task_;
  Recorded<record::Srq> entry_{record_of(ia()), handle()};
};

}  // namespace dapple
