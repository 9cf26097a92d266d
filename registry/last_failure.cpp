#include "registry/last_failure.h"

#include <pthread.h>

#include <optional>

namespace dapple::registry {
namespace {

// A key rather than thread_local: glibc aborts the process when it has no memory for one of those.
std::optional<pthread_key_t> key() noexcept {
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;  // Unlike a static's guard, it survives a fork.
  static constinit std::optional<pthread_key_t> made;
  pthread_once(&once, [] {
    pthread_key_t created{};
    const auto destroy = [](void* failure) { delete static_cast<Failure*>(failure); };
    if (pthread_key_create(&created, destroy) == 0) made = created;
  });
  return made;
}

void replace(const Failure* failure) noexcept {
  const auto slot = key();
  const Failure* previous = last_failure();
  delete (slot && pthread_setspecific(*slot, failure) == 0 ? previous : failure);
}

}  // namespace

void remember_failure(const Failure& failure) { replace(new Failure{failure}); }

void forget_failure() noexcept { replace(nullptr); }

const Failure* last_failure() noexcept {
  const auto slot = key();
  return slot ? static_cast<const Failure*>(pthread_getspecific(*slot)) : nullptr;
}

}  // namespace dapple::registry
