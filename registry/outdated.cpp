#include "registry/outdated.h"

#include <fcntl.h>
#include <glob.h>
#include <net/if.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <memory>
#include <span>

#include "base/fd.h"
#include "base/interface_name.h"
#include "base/network.h"
#include "registry/libraries.h"

namespace dapple::registry {
namespace {

std::string file_name_of(const std::string& path) { return path.substr(path.rfind('/') + 1); }

bool has_active_port() {
  glob_t found{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner{&found, globfree};
  if (glob("/sys/class/infiniband/*/ports/*/state", 0, nullptr, &found) != 0) return false;
  return std::ranges::any_of(std::span{found.gl_pathv, found.gl_pathc}, [](const char* path) {
    const Fd file{::open(path, O_RDONLY | O_CLOEXEC)};
    std::array<char, 32> state{};
    return ::read(file.get(), state.data(), state.size() - 1) > 0 &&
           std::string_view{state.data()}.starts_with("4: ACTIVE");
  });
}

// By any of the names that a line may use.
bool host_has(const std::string& name) {
  std::array<char, HOST_NAME_MAX + 1> host{};
  return name.empty() || access(("/sys/class/infiniband/" + name).c_str(), F_OK) == 0 ||
         if_nametoindex(real_interface_name(name).c_str()) != 0 ||
         (gethostname(host.data(), host.size() - 1) == 0 && name == host.data()) ||
         std::ranges::any_of(interface_addresses(),
                             [&](const InterfaceAddress& entry) { return to_text(entry.address) == name; });
}

bool names_absent_device(const Line& line) {
  const auto transport = transport_for_library(file_name_of(line.library));
  const bool is_rdma =
      transport && (transport->module == nullptr || std::string_view{transport->module} == "dapple-verbs");
  return is_rdma && !host_has(line.instance_data.substr(0, line.instance_data.find(' ')));
}

}  // namespace

void repair_lost_path(Line& line) {
  std::string name = file_name_of(line.library);
  if (!is_foreign(line.library) || is_foreign(name)) return;
  if (access(line.library.c_str(), F_OK) == 0 || (errno != ENOENT && errno != ENOTDIR)) return;
  if (line.diagnosis.empty()) line.diagnosis = line.library + " does not exist, so Dapple serves the line";
  line.library = std::move(name);
}

bool misses_every_device(const Conf& conf) {
  const auto is_listed = [](const Line& line) { return line.use == Line::Use::listed; };
  return std::ranges::any_of(conf.lines, is_listed) && has_active_port() &&
         std::ranges::all_of(conf.lines,
                             [&](const Line& line) { return !is_listed(line) || names_absent_device(line); });
}

}  // namespace dapple::registry
