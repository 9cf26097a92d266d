#include "providers/fabric/process_state.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace dapple::fabric {
namespace {

std::mutex scope_mutex;
std::vector<uintptr_t> libfabrics_libraries;  // By load address, under that mutex.

std::vector<uintptr_t> loaded_libraries() {
  std::vector<uintptr_t> libraries;
  const auto note = [](dl_phdr_info* library, size_t /*size*/, void* list) {
    static_cast<std::vector<uintptr_t>*>(list)->push_back(library->dlpi_addr);
    return 0;
  };
  dl_iterate_phdr(note, &libraries);
  return libraries;
}

bool is_consumers(sighandler_t handler, const std::vector<uintptr_t>& old_libraries) noexcept {
  if (handler == SIG_IGN) return true;
  Dl_info symbol{};
  void* library = nullptr;
  if (dladdr1(reinterpret_cast<void*>(handler), &symbol, &library, RTLD_DL_LINKMAP) == 0) return false;
  const uintptr_t address = static_cast<link_map*>(library)->l_addr;
  return std::ranges::count(old_libraries, address) != 0 &&
         std::ranges::count(libfabrics_libraries, address) == 0;
}

}  // namespace

KeptSignals::KeptSignals() : lock_{scope_mutex}, old_libraries_{loaded_libraries()} {
  for (size_t signal = 1; signal < NSIG; ++signal)
    sigaction(static_cast<int>(signal), nullptr, &actions_[signal]);
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &mask_);
}

KeptSignals::~KeptSignals() {
  for (size_t signal = 1; signal < NSIG; ++signal) {
    struct sigaction now {};
    if (sigaction(static_cast<int>(signal), nullptr, &now) == 0 &&
        now.sa_handler != actions_[signal].sa_handler && !is_consumers(now.sa_handler, old_libraries_)) {
      sigaction(static_cast<int>(signal), &actions_[signal], nullptr);
    }
  }
  pthread_sigmask(SIG_SETMASK, &mask_, nullptr);
}

void KeptSignals::note_new_libraries() const {
  for (const uintptr_t library : loaded_libraries()) {
    if (std::ranges::count(old_libraries_, library) == 0) libfabrics_libraries.push_back(library);
  }
}

KeptVariables::KeptVariables() {
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) variables_.push_back(*entry);
}

KeptVariables::~KeptVariables() {
  for (size_t index = 0; environ != nullptr && environ[index] != nullptr;) {
    if (!restore(environ[index])) ++index;
  }
}

// Returns whether the entry was removed.
bool KeptVariables::restore(char*& entry) const noexcept {
  std::array<char, 256> name{};
  const size_t length = std::strcspn(entry, "=");
  if (std::ranges::find(variables_, entry) != variables_.end() || length >= name.size()) return false;
  for (char* const earlier : variables_) {
    if (std::strncmp(earlier, entry, length + 1) != 0) continue;
    entry = earlier;
    return false;
  }
  std::copy_n(entry, length, name.begin());
  return entry[length] == '=' && unsetenv(name.data()) == 0;
}

}  // namespace dapple::fabric
