#pragma once

#include "dapl/objects/object.h"
#include "dapl/transport/transport.h"

namespace dapple {

class Srq;

// An endpoint, as its work queues and its shared receive queue see it.
class QueueOwner : public Object, public LinkOwner {
 public:
  static constexpr DAT_HANDLE_TYPE type = DAT_HANDLE_TYPE_EP;

  // Any locks. Why that queue takes no work.
  [[nodiscard]] virtual DAT_RETURN refusal(Side side) const noexcept = 0;

  // ---- Under the adapter's mutex, with no other lock ----

  [[nodiscard]] virtual Srq* srq() const noexcept = 0;
  // Keeps receives arriving unpolled for as long as a watermark depends on that.
  virtual void update_receive_progress() noexcept = 0;
  // Those that messages have taken so far, and that the client has not yet dequeued.
  virtual uint32_t count_shared_buffers() noexcept = 0;

 protected:
  using Object::Object;
};

}  // namespace dapple
