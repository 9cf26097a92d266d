#include "registry/libraries.h"

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/failure.h"
#include "providers/shm/module.h"
#include "registry/text.h"

namespace dapple::registry {
namespace {

constexpr Transport shared_memory{nullptr, ""};
constexpr Transport verbs_cma{"libdapple-verbs.so", "cma"};
constexpr Transport verbs_scm{"libdapple-verbs.so", "scm"};
constexpr Transport network{"libdapple-net.so", ""};
constexpr Transport libfabric{"libdapple-fabric.so", ""};
constexpr Transport xeon_phi_proxy{nullptr, "", false};

struct Named {
  std::string_view name;
  Transport transport;
};

constexpr std::array built_ins{Named{"dapple-shm", shared_memory}, Named{"dapple-verbs", verbs_cma},
                               Named{"dapple-net", network}, Named{"dapple-fabric", libfabric}};

constexpr std::array stock_libraries{Named{"libdaplofa", verbs_cma},  Named{"libdaplcma", verbs_cma},
                                     Named{"libdaploscm", verbs_scm}, Named{"libdaplscm", verbs_scm},
                                     Named{"libdaploucm", verbs_scm}, Named{"libdaplomcm", xeon_phi_proxy}};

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

// The dynamic linker found libdapple through $ORIGIN, so its path is absolute wherever the prefix is.
std::string beside_libdapple(const char* file) {
  Dl_info self{};
  if (dladdr(&built_ins, &self) == 0) refuse("libdapple cannot find its own path", "reinstall Dapple");
  const std::string path = self.dli_fname;
  return path.substr(0, path.rfind('/') + 1) + file;
}

}  // namespace

std::optional<Transport> transport_for_built_in(std::string_view adapter) { return find(built_ins, adapter); }

std::optional<Transport> transport_for_library(std::string_view library) {
  const size_t folder_end = library.rfind('/') + 1;
  const std::string file = lower_case(library.substr(folder_end));
  const std::string_view stem = std::string_view{file}.substr(0, file.find(".so"));
  if (stem.starts_with("libdapple-")) return find(built_ins, stem.substr(3));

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
  if (!transport.exists) {
    refuse("the line is for the Xeon Phi proxy, which Dapple does not have",
           "use a line that names libdaplofa.so.2 or libdaploscm.so.2");
  }
  if (transport.plug_in == nullptr) return shm::transport_module;
  const std::string path = beside_libdapple(transport.plug_in);
  void* library =
      load_library(path, access(path.c_str(), F_OK) == 0
                             ? "install the package that holds the missing library"
                             : "this build of Dapple left that provider out; install one that has it");
  const auto* module = static_cast<const TransportModule*>(dlsym(library, module_symbol));
  dlclose(library);
  if (module == nullptr || module->version != module_version) {
    refuse(path + " is not from this release of Dapple", "reinstall Dapple");
  }
  return *module;
}

}  // namespace dapple::registry
