#include "dapl/ia.h"

#include "base/log.h"
#include "dapl/api.h"
#include "dapl/cno.h"
#include "dapl/ep.h"
#include "dapl/evd.h"
#include "dapl/ia_attributes.h"
#include "dapl/provider.h"
#include "dapl/srq.h"

namespace dapple {

struct AdapterMutex::Slot {
  std::mutex mutex;
  // Also keeps an adapter that is never closed reachable, for leak checkers.
  std::atomic<AdapterMutex*> borrower;
  Slot* next;
};

// The list only grows, and needs no lock that a fork could strand.
AdapterMutex::AdapterMutex() {
  static std::atomic<Slot*> slots{nullptr};
  for (slot_ = slots.load(); slot_ != nullptr; slot_ = slot_->next) {
    AdapterMutex* nobody = nullptr;
    if (slot_->borrower.compare_exchange_strong(nobody, this)) return;
  }
  slot_ = new Slot{.mutex = {}, .borrower = this, .next = slots.load()};
  while (!slots.compare_exchange_weak(slot_->next, slot_)) {
  }
}

AdapterMutex::~AdapterMutex() { slot_->borrower.store(nullptr); }

std::mutex& AdapterMutex::mutex() const noexcept { return slot_->mutex; }

Ia::Ia(const TransportModule& transport, AdapterSpec spec)
    : Object{*this, mutex(), type}, spec_{std::move(spec)}, reactor_{mutex()}, async_events_{reactor_} {
  remote_fence::enable();
  device_ = transport.open(*this, spec_);
  address_ = info().address;
  attribute_text_ = provider_attributes(info());
  for (const auto& [name, value] : attribute_text_)
    named_attributes_.push_back({name.c_str(), value.c_str()});
  reactor_.start();
}

Ia::~Ia() {
  {
    const std::lock_guard lock{mutex()};
    empty();
  }
  reactor_.stop();
}

void Ia::adopt(Object& object) noexcept {
  objects_[object.handle_type()].push_back(object);
  counters_.count_creation(object.handle_type());
}

void Ia::destroy(Object& object) noexcept {
  auto& list = objects_[object.handle_type()];
  counters_.count_destruction(object.handle_type());
  list.erase_and_dispose(list.iterator_to(object), std::default_delete<Object>{});
}

Evd& Ia::discarding_evd() {
  if (discarding_evd_ == nullptr) {
    discarding_evd_ = &create<Evd>(1U, DAT_EVD_DTO_FLAG);
    discarding_evd_->discard_events();
  }
  return *discarding_evd_;
}

void Ia::make_async_evd(uint32_t length) {
  own_async_evd_ = Use{&create<Evd>(length, DAT_EVD_ASYNC_FLAG)};
  async_events_.send_to(own_async_evd_.handle());
}

void Ia::quiesce() noexcept {
  for_each<Evd>([](const Evd& evd) { const std::lock_guard lock{evd.lock()}; });
}

// As in stock, leftover CNOs and SRQs do not count. Nor does what the provider made.
bool Ia::has_consumer_objects() {
  size_t ours = (own_async_evd_ ? 1U : 0U) + (discarding_evd_ != nullptr ? 1U : 0U);
  for_each<Ep>(
      [&](const Ep& ep) { ours += ep.state() == DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING ? 1U : 0U; });
  size_t all = 0;
  for (const DAT_HANDLE_TYPE counted :
       {DAT_HANDLE_TYPE_EP, DAT_HANDLE_TYPE_EVD, DAT_HANDLE_TYPE_LMR, DAT_HANDLE_TYPE_RMR, DAT_HANDLE_TYPE_PZ,
        DAT_HANDLE_TYPE_PSP, DAT_HANDLE_TYPE_RSP, DAT_HANDLE_TYPE_CSP}) {
    all += count(counted);
  }
  return all > ours;
}

void Ia::empty() noexcept {
  retire();
  // Waiters go first, so that they see the close and not the flushes that it causes.
  for_each<Cno>([](Cno& cno) { cno.close(); });
  for_each<Evd>([](Evd& evd) { evd.close(); });
  own_async_evd_ = {};
  discarding_evd_ = nullptr;
  for (const DAT_HANDLE_TYPE next :
       {DAT_HANDLE_TYPE_PSP, DAT_HANDLE_TYPE_RSP, DAT_HANDLE_TYPE_CSP, DAT_HANDLE_TYPE_CR, DAT_HANDLE_TYPE_EP,
        DAT_HANDLE_TYPE_RMR, DAT_HANDLE_TYPE_SRQ, DAT_HANDLE_TYPE_EVD, DAT_HANDLE_TYPE_LMR,
        DAT_HANDLE_TYPE_CNO, DAT_HANDLE_TYPE_PZ}) {
    while (!objects_[next].empty()) destroy(objects_[next].front());
  }
}

void Ia::device_failed(bool fatal) noexcept {
  log(Level::error, "%s: %s", spec_.name.c_str(), fatal ? "the device failed" : "the port went down");
  counters_.count(DCNT_IA_ASYNC_ERROR);
  async_events_.post(DAT_ASYNC_ERROR_IA_CATASTROPHIC, handle(),
                     fatal ? DAT_IA_CATASTROPHIC_ERROR : DAT_IA_OTHER_ERROR);
  if (fatal) for_each<Ep>([](Ep& ep) { ep.break_connection(); });
}

void Ia::shared_queue_low() noexcept {
  for_each<Srq>([](Srq& srq) { srq.take_over_watching(); });
}

namespace {

// The name of the device behind an async EVD that a client offers to share, or nothing.
std::string device_of_async_evd(DAT_EVD_HANDLE handle) {
  std::string name;
  (void)control<Evd>(handle, [&](const Evd& evd) {
    if (evd.takes(DAT_EVD_ASYNC_FLAG)) name = evd.ia().info().name;
    return DAT_SUCCESS;
  });
  return name;
}

}  // namespace

DAT_RETURN open_adapter(const TransportModule& transport, const AdapterSpec& spec, DAT_COUNT async_evd_length,
                        DAT_EVD_HANDLE* async_evd, DAT_IA_HANDLE* handle) {
  if (async_evd == nullptr) return invalid_argument(3);
  if (handle == nullptr) return invalid_argument(4);
  if (*async_evd == DAT_HANDLE_NULL && async_evd_length <= 0) return invalid_argument(2);

  const NoCancellation no_cancellation;
  auto ia = std::make_unique<Ia>(transport, spec);
  const bool elsewhere = *async_evd == DAT_EVD_ASYNC_EXISTS;
  if (*async_evd != DAT_HANDLE_NULL && !elsewhere && device_of_async_evd(*async_evd) != ia->info().name) {
    return invalid_handle(DAT_INVALID_HANDLE_EVD_ASYNC);
  }
  {
    const std::lock_guard lock{ia->mutex()};
    if (*async_evd == DAT_HANDLE_NULL) {
      const auto length = static_cast<uint32_t>(async_evd_length);
      if (length > ia->info().max_evd_length) return out_of(DAT_RESOURCE_TEVD);
      ia->make_async_evd(length);
    } else {
      ia->async_events().send_to(elsewhere ? DAT_EVD_OUT_OF_SCOPE : *async_evd);
    }
    *async_evd = ia->async_events().evd();
  }
  *handle = ia.release()->handle();
  return DAT_SUCCESS;
}

DAT_RETURN api::ia_close(DAT_IA_HANDLE handle, DAT_CLOSE_FLAGS flags) {
  const NoCancellation no_cancellation;
  std::unique_ptr<Ia> closing;  // Destroyed once the mutex is free.
  return control<Ia>(handle, [&](Ia& ia) -> DAT_RETURN {
    if (flags != DAT_CLOSE_ABRUPT_FLAG && flags != DAT_CLOSE_GRACEFUL_FLAG) return invalid_argument(2);
    if (flags == DAT_CLOSE_GRACEFUL_FLAG && ia.has_consumer_objects()) {
      return invalid_state(DAT_INVALID_STATE_IA_IN_USE);
    }
    ia.empty();
    closing.reset(&ia);
    return DAT_SUCCESS;
  });
}

DAT_RETURN api::ia_ha_related(DAT_IA_HANDLE handle, DAT_NAME_PTR /*other*/, DAT_BOOLEAN* /*related*/) {
  return control<Ia>(handle, [](Ia&) { return bare(DAT_MODEL_NOT_SUPPORTED); });
}

}  // namespace dapple
