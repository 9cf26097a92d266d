#include "registry/libraries.h"

#include <dlfcn.h>

#include <array>
#include <cerrno>

#include "base/failure.h"
#include "providers/modules.h"
#include "registry/text.h"

namespace dapple::registry {
namespace {

constexpr Transport best_path{"dapple", ""};
constexpr Transport shared_memory{"dapple-shm", ""};
constexpr Transport verbs_cma{"dapple-verbs", "cma"};
constexpr Transport verbs_scm{"dapple-verbs", "scm"};
constexpr Transport verbs_ucm{"dapple-verbs", "ucm"};
constexpr Transport network{"dapple-net", ""};
constexpr Transport libfabric{"dapple-fabric", ""};
constexpr Transport xeon_phi_proxy{nullptr, ""};

struct Named {
  std::string_view name;
  Transport transport;
};

constexpr std::array built_ins{Named{"dapple", best_path}, Named{"dapple-shm", shared_memory},
                               Named{"dapple-verbs", verbs_cma}, Named{"dapple-net", network},
                               Named{"dapple-fabric", libfabric}};

constexpr std::array stock_libraries{Named{"libdaplofa", verbs_cma},  Named{"libdaplcma", verbs_cma},
                                     Named{"libdaploscm", verbs_scm}, Named{"libdaplscm", verbs_scm},
                                     Named{"libdaploucm", verbs_ucm}, Named{"libdaplomcm", xeon_phi_proxy}};

template <size_t count>
std::optional<Transport> find(const std::array<Named, count>& table, std::string_view name) {
  for (const Named& row : table) {
    if (row.name == name) return row.transport;
  }
  return std::nullopt;
}

[[noreturn]] void refuse(std::string reason, std::string remedy) {
  throw Failure{error(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED), Step::library, std::move(reason),
                std::move(remedy)};
}

}  // namespace

std::optional<Transport> transport_for_built_in(std::string_view adapter) { return find(built_ins, adapter); }

std::optional<Transport> transport_for_library(std::string_view library) {
  const size_t folder_end = library.rfind('/') + 1;
  const std::string file = lower_case(library.substr(folder_end));
  const std::string_view stem = std::string_view{file}.substr(0, file.find(".so"));
  if (stem == "libdapple" || stem.starts_with("libdapple-")) return find(built_ins, stem.substr(3));

  // A path is how an administrator asks for stock's own code.
  if (folder_end != 0) return std::nullopt;
  return find(stock_libraries, stem);
}

void* load_library(const std::string& path, const char* remedy) {
  errno = 0;
  if (void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)) return library;
  const char* reason = dlerror();  // NOLINT(concurrency-mt-unsafe): glibc keeps it per thread.
  const int cause = errno;
  if (cause == EMFILE || cause == ENFILE || cause == ENOMEM) throw_exhausted("loading " + path, cause);
  refuse(reason != nullptr ? reason : path + " cannot be loaded", remedy);
}

const TransportModule& load_transport(const Transport& transport) {
  if (transport.module == nullptr) {
    refuse("the line is for the Xeon Phi proxy, which Dapple does not have",
           "use a line that names libdaplofa.so.2 or libdaploscm.so.2");
  }
  return built_in_module(transport.module);
}

}  // namespace dapple::registry
