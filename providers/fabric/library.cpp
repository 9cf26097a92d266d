#include "providers/fabric/library.h"

#include <dlfcn.h>
#include <sys/eventfd.h>

#include <array>
#include <cstdlib>
#include <utility>

#include "base/failure.h"
#include "base/fd.h"
#include "providers/fabric/process_state.h"

namespace dapple::fabric {
namespace {

constexpr const char* library_name = "libfabric.so.1";

// libfabric takes these only from the environment, and reads some for each endpoint, so they stay set. The
// site's own values stand.
constexpr std::array<std::pair<const char*, const char*>, 4> defaults{{
    // The cache would hook the consumer's allocator, and keep a region registered after it was freed.
    {"FI_MR_CACHE_MAX_COUNT", "0"},
    // ofi_rxm would copy bulks of up to 128 KiB in segments. In 1.17 it hangs if a peer dies between two.
    {"FI_OFI_RXM_SAR_LIMIT", "0"},
    // Without shared receives, 1.17 posts to an endpoint that it has freed if a message comes as it closes.
    {"FI_OFI_RXM_USE_SRX", "1"},
    // There would then be 4096 of them, which pin 64 MiB.
    {"FI_OFI_RXM_MSG_RX_SIZE", "256"},
}};

[[noreturn]] void throw_unusable(std::string reason) {
  throw Failure{error(DAT_PROVIDER_NOT_FOUND), Step::library, std::move(reason),
                "install libfabric " + version_text(oldest_version) + " or later, or use dapple-net"};
}

template <class Function>
void resolve(void* handle, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(handle, name));
  if (function == nullptr) throw_unusable(std::string{library_name} + " has no " + name);
}

Library load() {
  const KeptSignals signals;
  for (const auto& [name, value] : defaults) setenv(name, value, 0);
  const KeptVariables variables;

  void* const handle = dlopen(library_name, RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    const std::string reason = dlerror();
    check_descriptors("dlopen");
    throw_unusable(reason);
  }
  Library loaded{};
  decltype(&fi_version) version = nullptr;
  resolve(handle, "fi_version", version);
  loaded.version = version();
  if (loaded.version < oldest_version)
    throw_unusable("libfabric " + version_text(loaded.version) + " is too old");
  resolve(handle, "fi_getinfo", loaded.getinfo);
  resolve(handle, "fi_dupinfo", loaded.dupinfo);
  resolve(handle, "fi_freeinfo", loaded.freeinfo);
  resolve(handle, "fi_fabric", loaded.fabric);
  resolve(handle, "fi_strerror", loaded.strerror);

  // The first query starts every provider, and they read their variables.
  fi_info* providers = nullptr;
  if (loaded.getinfo(oldest_version, nullptr, nullptr, FI_PROV_ATTR_ONLY, nullptr, &providers) == 0) {
    loaded.freeinfo(providers);
  }
  signals.note_new_libraries();
  return loaded;
}

}  // namespace

const Library& library() {
  static const Library loaded = load();
  return loaded;
}

std::string version_text(uint32_t version) {
  return std::to_string(FI_MAJOR(version)) + "." + std::to_string(FI_MINOR(version));
}

void check(long result, std::string_view call) {
  if (result >= 0) return;
  if (result == -EMFILE || result == -ENFILE) throw_exhausted(call, static_cast<int>(-result));
  check_descriptors(call);
  throw Failure{out_of(DAT_RESOURCE_MEMORY), Step::resource,
                std::string{call} + ": " + library().strerror(static_cast<int>(-result))};
}

// A call that fails gives back those that it got.
void check_descriptors(std::string_view call) {
  std::array<Fd, 4> trial;
  for (Fd& fd : trial) fd = Fd::checked(eventfd(0, EFD_CLOEXEC), call);
}

}  // namespace dapple::fabric
