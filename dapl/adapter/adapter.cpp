// Opening and closing an adapter, and whatever else needs to know every kind of object.
#include "base/log.h"
#include "dapl/adapter/async_events.h"
#include "dapl/adapter/ia_attributes.h"
#include "dapl/adapter/provider.h"
#include "dapl/connections/ep.h"
#include "dapl/events/cno.h"
#include "dapl/events/evd.h"
#include "dapl/objects/address_text.h"
#include "dapl/objects/api.h"
#include "dapl/objects/control.h"
#include "dapl/queues/srq.h"

namespace dapple {
namespace {

class OpenAdapter final : public Ia {
 public:
  OpenAdapter(const TransportModule& transport, AdapterSpec spec);
  // The mutex must not be held.
  ~OpenAdapter() override;

  Evd& discarding_evd() override;
  void post_async_event(DAT_EVENT_NUMBER number, DAT_HANDLE object, DAT_COUNT reason) noexcept override {
    async_events_.post(number, object, reason);
  }
  [[nodiscard]] DAT_EVD_HANDLE async_evd() const noexcept override { return async_events_.evd(); }
  void use_async_evd(DAT_EVD_HANDLE evd) noexcept { async_events_.send_to(evd); }
  void make_async_evd(uint32_t length);

  Record& record() noexcept { return record_; }

  [[nodiscard]] bool has_consumer_objects();
  // Destroys every object and kills the adapter's own handle.
  void empty() noexcept;

 private:
  void device_failed(bool fatal) noexcept override;
  void shared_queue_low() noexcept override;
  bool sample(record::Stamp now) noexcept;

  Record record_{reactor(), [this](record::Stamp now) { return sample(now); }};
  AsyncEvents async_events_{reactor()};
  std::vector<std::pair<std::string, std::string>> attribute_text_;
  Use<Evd> own_async_evd_;
  Evd* discarding_evd_ = nullptr;
};

OpenAdapter::OpenAdapter(const TransportModule& transport, AdapterSpec spec) : Ia{std::move(spec)} {
  remote_fence::enable();
  open(transport);
  attribute_text_ = provider_attributes(info());
  for (const auto& [name, value] : attribute_text_) named_attributes.push_back({name.c_str(), value.c_str()});
  record_.open(this->spec().name, info().name, address_text(info().address).data(), info().pins_memory);
  reactor().start();
  log(Level::info, "%s: opened on %s (%s)%s%s", this->spec().name.c_str(), info().name.c_str(),
      address_text(info().address).data(), *info().choice != '\0' ? ": " : "", info().choice);
}

OpenAdapter::~OpenAdapter() {
  {
    const std::lock_guard guard{mutex()};
    empty();
  }
  reactor().stop();
}

Evd& OpenAdapter::discarding_evd() {
  if (discarding_evd_ == nullptr) {
    discarding_evd_ = &create<Evd>(1U, DAT_EVD_DTO_FLAG);
    discarding_evd_->discard_events();
  }
  return *discarding_evd_;
}

void OpenAdapter::make_async_evd(uint32_t length) {
  own_async_evd_ = Use{&create<Evd>(length, DAT_EVD_ASYNC_FLAG)};
  use_async_evd(own_async_evd_.handle());
}

// As in stock, leftover CNOs and SRQs do not count. Nor does what the provider made.
bool OpenAdapter::has_consumer_objects() {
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

void OpenAdapter::empty() noexcept {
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
    destroy_all(next);
  }
}

void OpenAdapter::device_failed(bool fatal) noexcept {
  log(Level::error, "%s: %s", spec().name.c_str(), fatal ? "the device failed" : "the port went down");
  counters().count(DCNT_IA_ASYNC_ERROR);
  async_events_.post(DAT_ASYNC_ERROR_IA_CATASTROPHIC, handle(),
                     fatal ? DAT_IA_CATASTROPHIC_ERROR : DAT_IA_OTHER_ERROR);
  if (fatal) for_each<Ep>([](Ep& ep) { ep.break_connection(); });
}

void OpenAdapter::shared_queue_low() noexcept {
  for_each<Srq>([](Srq& srq) { srq.take_over_watching(); });
}

bool OpenAdapter::sample(record::Stamp now) noexcept {
  bool changed = false;
  for_each<Ep>([&](Ep& ep) { changed |= ep.sample(now); });
  for_each<Evd>([&](Evd& evd) { changed |= evd.sample(); });
  for_each<Cno>([&](Cno& cno) { changed |= cno.sample(); });
  for_each<Srq>([&](Srq& srq) { changed |= srq.sample(); });
  return changed;
}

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

Record& record_of(Ia& ia) noexcept { return static_cast<OpenAdapter&>(ia).record(); }

DAT_RETURN open_adapter(const TransportModule& transport, const AdapterSpec& spec, DAT_COUNT async_evd_length,
                        DAT_EVD_HANDLE* async_evd, DAT_IA_HANDLE* handle) {
  if (async_evd == nullptr) return invalid_argument(3);
  if (handle == nullptr) return invalid_argument(4);
  if (*async_evd == DAT_HANDLE_NULL && async_evd_length <= 0) return invalid_argument(2);

  const NoCancellation no_cancellation;
  auto ia = std::make_unique<OpenAdapter>(transport, spec);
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
      ia->use_async_evd(elsewhere ? DAT_EVD_OUT_OF_SCOPE : *async_evd);
    }
    *async_evd = ia->async_evd();
  }
  *handle = ia.release()->handle();
  return DAT_SUCCESS;
}

DAT_RETURN api::ia_close(DAT_IA_HANDLE handle, DAT_CLOSE_FLAGS flags) {
  const NoCancellation no_cancellation;
  std::unique_ptr<Ia> closing;  // Destroyed once the mutex is free.
  return control<OpenAdapter>(handle, [&](OpenAdapter& ia) -> DAT_RETURN {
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
