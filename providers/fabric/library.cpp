#include "providers/fabric/library.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <utility>
#include <vector>

#include "base/failure.h"
#include "base/network.h"
#include "providers/fabric/descriptors.h"

namespace dapple::fabric {
namespace {

constexpr const char* library_name = "libfabric.so.1";
constexpr uint32_t oldest_version = FI_VERSION(1, 17);

// The libraries that libfabric brings with it take over signals as they load, and may set variables. Loading
// is slow, and what the consumer's other threads do to signals meanwhile must stand.
class ProcessState {
 public:
  ProcessState() {
    for (int signal = 1; signal < NSIG; ++signal) sigaction(signal, nullptr, &action(signal));
    for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) variables_.push_back(*entry);
    const auto note = [](dl_phdr_info* object, size_t /*size*/, void* self) {
      static_cast<ProcessState*>(self)->old_objects_.push_back(object->dlpi_addr);
      return 0;
    };
    dl_iterate_phdr(note, this);
  }
  ProcessState(const ProcessState&) = delete;
  ProcessState& operator=(const ProcessState&) = delete;

  ~ProcessState() {
    for (int signal = 1; signal < NSIG; ++signal) {
      struct sigaction now {};
      if (sigaction(signal, nullptr, &now) == 0 && now.sa_handler != action(signal).sa_handler &&
          !is_consumers(now.sa_handler)) {
        sigaction(signal, &action(signal), nullptr);
      }
    }
    for (size_t index = 0; environ != nullptr && environ[index] != nullptr;) {
      if (!restore(environ[index])) ++index;
    }
  }

 private:
  struct sigaction& action(int signal) noexcept {
    return actions_[static_cast<size_t>(signal)];
  }

  [[nodiscard]] bool is_consumers(sighandler_t handler) const noexcept {
    if (handler == SIG_IGN) return true;
    Dl_info symbol{};
    void* object = nullptr;
    return dladdr1(reinterpret_cast<void*>(handler), &symbol, &object, RTLD_DL_LINKMAP) != 0 &&
           std::ranges::count(old_objects_, static_cast<link_map*>(object)->l_addr) != 0;
  }

  // Returns whether the entry was removed.
  bool restore(char*& entry) const noexcept {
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

  std::array<struct sigaction, NSIG> actions_{};
  std::vector<char*> variables_;
  std::vector<uintptr_t> old_objects_;
};

// All other calls go through the objects that these make. libfabric only appends to its structures, and we
// allocate none ourselves, so the newest version of each function serves.
struct Functions {
  decltype(&fi_getinfo) getinfo;
  decltype(&fi_dupinfo) dupinfo;
  decltype(&fi_freeinfo) freeinfo;
  decltype(&fi_fabric) fabric;
  decltype(&fi_strerror) strerror;
  uint32_t version;
  // LeakSanitizer's, if it is in the process.
  void (*ignore_leaks)();
  void (*heed_leaks)();
} functions;

[[noreturn]] void throw_unusable(std::string reason, std::string remedy) {
  throw Failure{error(DAT_PROVIDER_NOT_FOUND), Step::library, std::move(reason), std::move(remedy)};
}

template <class Function>
void resolve(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  if (function == nullptr)
    throw_unusable(std::string{library_name} + " has no " + name, "reinstall libfabric");
}

std::string version_text(uint32_t version) {
  return std::to_string(FI_MAJOR(version)) + "." + std::to_string(FI_MINOR(version));
}

// Nothing unloads it: it has threads and exit handlers of its own.
void load() {
  static std::mutex mutex;
  const std::lock_guard lock{mutex};
  if (functions.version != 0) return;

  const ProcessState untouched;
  void* const library = dlopen(library_name, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    const std::string reason = dlerror();
    if (!has_free_descriptor()) throw_exhausted("dlopen", EMFILE);
    throw_unusable(reason, "install libfabric 1.17 or later");
  }
  decltype(&fi_version) version = nullptr;
  resolve(library, "fi_version", version);
  if (version() < oldest_version) {
    throw_unusable("libfabric " + version_text(version()) + " is too old", "install libfabric 1.17 or later");
  }
  resolve(library, "fi_getinfo", functions.getinfo);
  resolve(library, "fi_dupinfo", functions.dupinfo);
  resolve(library, "fi_freeinfo", functions.freeinfo);
  resolve(library, "fi_fabric", functions.fabric);
  resolve(library, "fi_strerror", functions.strerror);
  functions.ignore_leaks = reinterpret_cast<void (*)()>(dlsym(RTLD_DEFAULT, "__lsan_disable"));
  functions.heed_leaks = reinterpret_cast<void (*)()>(dlsym(RTLD_DEFAULT, "__lsan_enable"));

  // The first query starts every provider.
  fi_info* providers = nullptr;
  if (functions.getinfo(oldest_version, nullptr, nullptr, FI_PROV_ATTR_ONLY, nullptr, &providers) == 0) {
    functions.freeinfo(providers);
  }
  functions.version = version();
}

// In 1.18 the code of "net" replaced that of "tcp".
const char* provider_name() noexcept { return functions.version == oldest_version ? "net" : "tcp"; }

Owned<fi_info> duplicate(const fi_info* info) {
  Owned<fi_info> copy{functions.dupinfo(info)};
  if (!copy) throw std::bad_alloc{};
  return copy;
}

Owned<fid_eq> open_event_queue(fid_fabric& fabric, fi_wait_obj wait) {
  fi_eq_attr attributes{};
  attributes.wait_obj = wait;
  fid_eq* queue = nullptr;
  check(fi_eq_open(&fabric, &attributes, &queue, nullptr), "fi_eq_open");
  return Owned<fid_eq>{queue};
}

}  // namespace

void Closer::operator()(fi_info* info) const noexcept { functions.freeinfo(info); }

const char* error_text(int error) noexcept { return functions.strerror(error); }

void check(long result, std::string_view call) {
  if (result >= 0) return;
  throw Failure{out_of(DAT_RESOURCE_MEMORY), Step::resource,
                std::string{call} + ": " + error_text(static_cast<int>(-result))};
}

Provider::Provider(in_addr address) : address_{address} {
  load();
  const Owned<fi_info> hints = duplicate(nullptr);
  hints->caps = FI_MSG;
  hints->addr_format = FI_SOCKADDR_IN;
  hints->ep_attr->type = FI_EP_MSG;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
  hints->domain_attr->control_progress = FI_PROGRESS_MANUAL;
  hints->fabric_attr->prov_name = strdup(provider_name());
  if (hints->fabric_attr->prov_name == nullptr) throw std::bad_alloc{};

  fi_info* found = nullptr;
  const int result =
      functions.getinfo(oldest_version, to_text(address).c_str(), "0", FI_SOURCE, hints.get(), &found);
  if (result == -FI_ENODATA && has_free_descriptor()) {
    throw_unusable(description() + " is not available on " + to_text(address),
                   std::string{"let FI_PROVIDER, if it is set, include "} + provider_name());
  }
  check(result, "fi_getinfo");
  info_.reset(found);
}

Owned<fi_info> Provider::info_for_port(uint16_t port) const {
  Owned<fi_info> info = duplicate(info_.get());
  *static_cast<sockaddr_in*>(info->src_addr) = socket_address(address_, port);
  return info;
}

Owned<fi_info> Provider::info_without_address() const {
  Owned<fi_info> info = duplicate(info_.get());
  std::free(std::exchange(info->src_addr, nullptr));
  info->src_addrlen = 0;
  return info;
}

Owned<fid_fabric> Provider::open_fabric() const {
  fid_fabric* fabric = nullptr;
  check(functions.fabric(info_->fabric_attr, &fabric, nullptr), "fi_fabric");
  return Owned<fid_fabric>{fabric};
}

std::string Provider::description() const {
  return "libfabric " + version_text(functions.version) + " " + provider_name();
}

bool Provider::rearms_descriptors() noexcept { return functions.version != oldest_version; }

// 1.17 allocates 24 bytes here that it never frees. A leak checker in the process is told to overlook those
// alone.
int bind_completions(fid_ep& endpoint, fid_cq& queue) noexcept {
  const bool excused = functions.version == oldest_version && functions.ignore_leaks != nullptr &&
                       functions.heed_leaks != nullptr;
  if (excused) functions.ignore_leaks();
  const int result = fi_ep_bind(&endpoint, &queue.fid, FI_TRANSMIT | FI_RECV);
  if (excused) functions.heed_leaks();
  return result;
}

int wait_descriptor(fid& queue) {
  int descriptor = -1;
  check(fi_control(&queue, FI_GETWAIT, &descriptor), "fi_control");
  close_epoll_tree_on_exec(descriptor);
  return descriptor;
}

EventQueue::EventQueue(fid_fabric& fabric, bool waitable)
    : queue_{open_event_queue(fabric, FI_WAIT_FD)}, descriptor_{wait_descriptor(queue_->fid)} {
  // Every packet wakes each epoll instance above its socket. Ours has shown the way to the fabric's own
  // descriptors, and may go where those belong to the fabric and not to the queue.
  if (waitable || functions.version != oldest_version) return;
  descriptor_ = -1;
  queue_ = open_event_queue(fabric, FI_WAIT_NONE);
}

bool EventQueue::read(Event& event) noexcept {
  event = {};
  // After a short read of connection data libfabric goes by errno, and an old EAGAIN makes it wait for ever.
  errno = 0;
  const ssize_t size = fi_eq_read(queue_.get(), &event.kind, entry_, sizeof entry_, 0);
  if (size >= ssize_t{sizeof(fi_eq_cm_entry)}) {
    const auto& entry = *reinterpret_cast<const fi_eq_cm_entry*>(entry_);
    event.context = entry.fid->context;
    if (event.kind == FI_CONNREQ) event.request.reset(entry.info);
    event.data = Bytes{entry_}.subspan(sizeof entry, static_cast<size_t>(size) - sizeof entry);
    return true;
  }
  fi_eq_err_entry failure{};
  failure.err_data = entry_;
  failure.err_data_size = most_connection_data;
  if (size != -FI_EAVAIL || fi_eq_readerr(queue_.get(), &failure, 0) < 0) return false;
  event.kind = FI_SHUTDOWN;
  event.error = failure.err;
  event.context = failure.fid->context;
  event.data = {static_cast<const std::byte*>(failure.err_data), failure.err_data_size};
  return true;
}

}  // namespace dapple::fabric
