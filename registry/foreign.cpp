#include "registry/foreign.h"

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <list>
#include <mutex>
#include <new>

#include "base/failure.h"
#include "dapl/adapter/provider.h"
#include "registry/conf.h"
#include "registry/libraries.h"

namespace dapple::registry {

std::atomic<int> foreign_adapters;

namespace {

// Records are reused but never freed, so that foreign_table_of can walk them without the mutex.
struct Registration {
  Registration* next = nullptr;
  std::atomic<const DAT_PROVIDER*> table = nullptr;  // Null while the record is vacant.
  Key key;
  bool from_line = false;
  DAT_PROVIDER_FINI_FUNC fini = nullptr;
  int users = 0;  // Open adapters, and opens in progress.
  std::list<DAT_IA_HANDLE> adapters;
};

std::atomic<Registration*> registrations;

// Guards the records. Recursive, because a provider registers from inside dat_provider_init. It is never
// held across dlopen: a library's constructor may register while it holds the dynamic linker's lock.
std::recursive_mutex mutex;

// The child's thread has another id, so its unlock fails, and serves only to inform ThreadSanitizer.
void renew_in_child() {
  pthread_mutex_unlock(mutex.native_handle());
  new (&mutex) std::recursive_mutex;
}

[[maybe_unused]] const int holds_it_across_forks =
    pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, renew_in_child);

std::unique_lock<std::recursive_mutex> lock_registrations() { return std::unique_lock{mutex}; }

template <class Predicate>
Registration* find_if(Predicate&& suits) {
  for (Registration* record = registrations; record != nullptr; record = record->next) {
    if (suits(*record)) return record;
  }
  return nullptr;
}

Registration* find(const Key& key) {
  return find_if([&](const Registration& record) { return record.table != nullptr && record.key == key; });
}

// Stock's providers import dat_registry_add_provider without linking to anything, so the public library
// must be in the global scope even if the client loaded it with RTLD_LOCAL.
void expose_public_library(uint32_t api_major) {
  std::array sonames{"libdat2.so.2", "libdat.so.1"};
  if (api_major == 1) std::ranges::reverse(sonames);
  for (const char* soname : sonames) {
    if (void* library = dlopen(soname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL)) {
      dlclose(library);
      return;
    }
  }
}

// Needs the mutex.
void acquire(Registration& record) {
  ++record.users;
  ++foreign_adapters;
}

void release(Registration& record) {
  const auto lock = lock_registrations();
  --foreign_adapters;
  if (--record.users != 0 || record.fini == nullptr) return;
  const DAT_PROVIDER_INFO info = record.key.info();
  record.fini(&info);
}

// `opened` is a list of one, allocated beforehand so that nothing can fail once the adapter is open.
void open_acquired(Registration& record, std::list<DAT_IA_HANDLE>& opened, const OpenArguments& arguments) {
  DAT_PROVIDER_INFO info = record.key.info();
  const DAT_RETURN code = record.table.load()->ia_open_func(info.ia_name, arguments.async_evd_length,
                                                            arguments.async_evd, &opened.front());
  if (code != DAT_SUCCESS) {
    release(record);
    throw Failure{code, Step::device, std::string{"the provider library could not open "} + info.ia_name,
                  "it is not Dapple's, so see its own log (DAPL_DBG_TYPE=1 for stock's)"};
  }
  *arguments.ia = opened.front();
  const auto lock = lock_registrations();
  record.adapters.splice(record.adapters.end(), opened);
}

[[noreturn]] void refuse(const Line& line, const char* reason, const char* remedy) {
  throw Failure{error(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED), Step::library,
                line.library + " " + reason, remedy};
}

}  // namespace

const DAT_PROVIDER* foreign_table_of(DAT_HANDLE handle) noexcept {
  constexpr uintptr_t lowest_mapping = 0x10000;
  const auto address = reinterpret_cast<uintptr_t>(handle);
  if (foreign_adapters == 0 || is_own_handle(handle)) return nullptr;
  if (address < lowest_mapping || address % alignof(void*) != 0) return nullptr;
  const DAT_PROVIDER* table = DAT_HANDLE_TO_PROVIDER(handle);
  return find_if([&](const Registration& record) { return record.table == table; }) != nullptr ? table
                                                                                               : nullptr;
}

DAT_RETURN add_provider(const DAT_PROVIDER* table, const DAT_PROVIDER_INFO* info) {
  if (table == nullptr || table->ia_open_func == nullptr || table->ia_close_func == nullptr) {
    return invalid_argument(1);
  }
  if (info == nullptr) return invalid_argument(2);
  return guarded([&]() -> DAT_RETURN {
    Key key = Key::from(*info);
    const auto lock = lock_registrations();
    if (find(key) != nullptr) return error(DAT_PROVIDER_ALREADY_REGISTERED);
    Registration* record = find_if([](const Registration& vacant) { return vacant.table == nullptr; });
    if (record == nullptr) {
      record = new Registration;
      record->next = registrations;
      registrations = record;
    }
    record->key = std::move(key);
    record->from_line = false;
    record->fini = nullptr;
    record->table = table;
    return DAT_SUCCESS;
  });
}

DAT_RETURN remove_provider(const DAT_PROVIDER* table, const DAT_PROVIDER_INFO* info) {
  if (table == nullptr) return invalid_argument(1);
  if (info == nullptr) return invalid_argument(2);
  return guarded([&]() -> DAT_RETURN {
    const auto lock = lock_registrations();
    Registration* record = find(Key::from(*info));
    if (record == nullptr) return invalid_argument(2);
    if (record->table != table) return invalid_argument(1);
    if (record->users != 0) return error(DAT_PROVIDER_IN_USE);
    record->table = nullptr;
    return DAT_SUCCESS;
  });
}

void open_foreign(const Line& line, const OpenArguments& arguments) {
  expose_public_library(line.key.major);
  void* library = load_library(line.library, "install it, or correct field 5 of the line");
  const auto init = reinterpret_cast<DAT_PROVIDER_INIT_FUNC>(dlsym(library, DAT_PROVIDER_INIT_FUNC_STR));
  const auto fini = reinterpret_cast<DAT_PROVIDER_FINI_FUNC>(dlsym(library, DAT_PROVIDER_FINI_FUNC_STR));
  dlclose(library);

  std::list<DAT_IA_HANDLE> opened(1);
  auto lock = lock_registrations();
  Registration* record = find(line.key);
  if (record == nullptr) {
    if (init == nullptr)
      refuse(line, "has no dat_provider_init", "name a DAT provider in field 5 of the line");
    const DAT_PROVIDER_INFO info = line.key.info();
    init(&info, line.instance_data.c_str());
    record = find(line.key);
    if (record == nullptr) refuse(line, "did not register the adapter", "check field 7 of the line");
    record->from_line = true;
    record->fini = fini;
  }
  acquire(*record);
  lock.unlock();
  open_acquired(*record, opened, arguments);
}

bool open_registered(const Key& request, const OpenArguments& arguments) {
  if (registrations == nullptr) return false;
  std::list<DAT_IA_HANDLE> opened(1);
  auto lock = lock_registrations();
  Registration* record = find_if([&](const Registration& offer) {
    return offer.table != nullptr && !offer.from_line && offer.key.satisfies(request);
  });
  if (record == nullptr) return false;
  acquire(*record);
  lock.unlock();
  open_acquired(*record, opened, arguments);
  return true;
}

std::optional<DAT_RETURN> close_foreign(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags) {
  if (foreign_adapters == 0 || is_own_handle(ia)) return std::nullopt;

  // The handle leaves the list first, so that of two threads closing it only one reaches the provider.
  std::list<DAT_IA_HANDLE> closing;
  auto lock = lock_registrations();
  Registration* record = find_if([&](Registration& owner) {
    const auto found = std::ranges::find(owner.adapters, ia);
    if (found != owner.adapters.end()) closing.splice(closing.end(), owner.adapters, found);
    return !closing.empty();
  });
  if (record == nullptr) return std::nullopt;
  lock.unlock();

  const DAT_RETURN code = record->table.load()->ia_close_func(ia, flags);
  if (code == DAT_SUCCESS) {
    release(*record);
  } else {
    lock.lock();
    record->adapters.splice(record->adapters.end(), closing);
  }
  return code;
}

}  // namespace dapple::registry
