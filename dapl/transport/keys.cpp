#include "dapl/transport/keys.h"

#include <utility>

namespace dapple {

void KeyTable::withdraw(Grants& grants, Grant& grant) noexcept {
  if (!grant.is_linked()) return;
  grants.erase(grants.iterator_to(grant));
  for (Publication* each = grant.publication.get(); each != nullptr; each = each->next.get())
    each->withdraw();
}

void KeyTable::add_binding(Binding& binding) noexcept {
  ++binding.region->bindings;
  bindings_.insert(binding);
}

void KeyTable::end_binding(Binding& binding) noexcept {
  if (std::exchange(binding.state, Binding::State::ended) == Binding::State::open)
    binding.window->current = nullptr;
  withdraw(bindings_, binding);
  if (binding.region != nullptr) --std::exchange(binding.region, nullptr)->bindings;
}

// A device may report the peer's invalidation before the bind itself, so the binding may have ended already.
void KeyTable::bind(Binding& binding) noexcept {
  if (binding.window == nullptr) return;
  if (Binding* previous = binding.window->current) end_binding(*previous);
  if (binding.region == nullptr) return end_binding(binding);
  binding.state = Binding::State::open;
  binding.window->current = &binding;
  for (Publication* each = binding.publication.get(); each != nullptr; each = each->next.get()) each->open();
}

void KeyTable::finish_bind(Binding& binding, bool succeeded) noexcept {
  const std::shared_ptr<Binding> last_use = std::move(binding.while_queued);
  if (!succeeded) end_binding(binding);
}

void KeyTable::invalidate(Binding& binding) noexcept {
  binding.invalidated = true;
  end_binding(binding);
}

void KeyTable::withdraw_from(uint32_t link) noexcept {
  for (auto next = bindings_.begin(); next != bindings_.end();) {
    Grant& binding = *next++;
    if (binding.only_link == link) withdraw(bindings_, binding);
  }
}

}  // namespace dapple
