#include "providers/net/interface.h"

#include <net/route.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "base/failure.h"
#include "base/interface_name.h"
#include "base/settings.h"

namespace dapple::net {
namespace {

// Of several default routes, the one with the lowest metric. Empty if there is none.
std::string default_route_interface() {
  std::unique_ptr<FILE, int (*)(FILE*)> table{std::fopen("/proc/thread-self/net/route", "re"), std::fclose};
  if (!table && errno == ENOENT) table.reset(std::fopen("/proc/self/net/route", "re"));  // Before Linux 3.17.
  if (!table && (errno == EMFILE || errno == ENFILE || errno == ENOMEM)) throw_exhausted("fopen");
  std::string best;
  unsigned long best_metric = ULONG_MAX;
  for (std::array<char, 256> line{}; table && std::fgets(line.data(), line.size(), table.get()) != nullptr;) {
    enum Column { destination, gateway, flags, references, uses, metric, mask, columns };
    const std::string name{line.data(), std::strcspn(line.data(), "\t")};
    char* rest = line.data() + name.size();
    std::array<unsigned long, columns> row{};
    for (size_t column = 0; column < columns; ++column) {
      row[column] = std::strtoul(rest, &rest, column == metric ? 10 : 16);
    }
    if ((row[flags] & (RTF_UP | RTF_REJECT)) == RTF_UP && row[mask] == 0 && row[metric] < best_metric) {
      best = name;
      best_metric = row[metric];
    }
  }
  return best;
}

[[noreturn]] void throw_no_address(std::string reason, std::string remedy) {
  throw Failure{bare(DAT_INVALID_ADDRESS), Step::address, std::move(reason), std::move(remedy)};
}

}  // namespace

InterfaceAddress choose_interface(const std::string& instance_data) {
  const std::vector<InterfaceAddress> all = interface_addresses();
  const size_t start = std::min(instance_data.find_first_not_of(" \t"), instance_data.size());
  std::string wanted = instance_data.substr(start, instance_data.find_first_of(" \t", start) - start);
  const std::string origin = wanted.empty() ? "DAPPLE_NETDEV" : "the instance data in dat.conf";
  if (wanted.empty()) wanted = text_setting("DAPPLE_NETDEV").value_or("");

  if (!wanted.empty()) {
    wanted = real_interface_name(wanted);
    const auto found = std::ranges::find_if(all, [&](const InterfaceAddress& candidate) {
      return candidate.name == wanted || to_text(candidate.address) == wanted;
    });
    if (found == all.end()) {
      throw_no_address("no interface with an IPv4 address is called '" + wanted + "'", "correct " + origin);
    }
    if (!found->up)
      throw_no_address("interface " + found->name + " is down", "bring it up, or change " + origin);
    return *found;
  }

  const std::string routed = default_route_interface();
  const auto rank = [&](const InterfaceAddress& candidate) {
    if (!candidate.up) return 3;
    if (candidate.name == routed) return 0;
    return candidate.loopback ? 2 : 1;
  };
  const auto best = std::ranges::min_element(all, {}, rank);
  if (best == all.end() || !best->up)
    throw_no_address("no interface with an IPv4 address is up", "bring one up");
  return *best;
}

}  // namespace dapple::net
