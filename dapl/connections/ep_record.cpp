// The endpoint's entry in its adapter's record.
#include <cstdio>

#include "dapl/connections/ep.h"
#include "dapl/objects/address_text.h"

namespace dapple {

void Ep::record_state() noexcept {
  record::Endpoint& entry = *entry_;
  const record::Stamp now = Record::now();
  (void)sample(now);
  if (std::exchange(entry.state, state()) != state() || entry.state_since == 0)
    entry.state_since = entry.quiet_since = now;
  entry.active = active_ ? 1 : 0;
  entry.local_qualifier = local_qualifier_;
  entry.remote_qualifier = remote_.qualifier;
  set_text(entry.remote_address, address_text(remote_.address).data());
  entry.srq = reinterpret_cast<uintptr_t>(srq_.handle());
  record_facts();
  record_of(ia()).stir();
}

// They stay in the entry once the link has gone.
void Ep::record_facts() noexcept {
  if (!link_ && state() == DAT_EP_STATE_DISCONNECTED) return;
  const LinkFacts facts = link_ ? link_->facts() : LinkFacts{};
  entry_->peer_process = facts.peer_process;
  set_text(entry_->transport, facts.transport);
  set_text(entry_->route, facts.route);
}

void Ep::record_new_link() noexcept {
  (void)sample(Record::now());
  for (record::Queue* queue : {&entry_->requests, &entry_->receives})
    queue->messages_before = record::messages_in(*queue);
}

void Ep::record_failure(const char* event) noexcept {
  ++entry_->failures;
  set_text(entry_->last_failure, "");
  // The log has the whole of a long reason.
  std::snprintf(entry_->last_failure.data(), entry_->last_failure.size(), "%.44s: %.81s", event,
                cause_.reason());
}

bool Ep::sample(record::Stamp now) noexcept {
  record::Endpoint& entry = *entry_;
  const bool sent = requests_.sample(entry.requests);
  const bool received = receives_.sample(entry.receives);
  if (requests_.sample_detours(entry)) record_facts();
  if (!sent && !received) return false;
  entry.quiet_since = now;
  if (sent) requests_.sample_oldest(entry.requests, entry.oldest, now);
  return true;
}

}  // namespace dapple
