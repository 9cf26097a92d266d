#include "providers/net/interface.h"

#include <arpa/inet.h>
#include <net/route.h>

#include <algorithm>
#include <array>
#include <charconv>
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

bool fits(const InterfaceAddress& candidate, const std::string& entry, const std::string& origin) {
  const size_t slash = entry.find('/');
  if (slash == std::string::npos) return candidate.name == entry || to_text(candidate.address) == entry;
  in_addr network{};
  unsigned bits = 0;
  const char* end = entry.data() + entry.size();
  const auto [stop, problem] = std::from_chars(entry.data() + slash + 1, end, bits);
  if (inet_pton(AF_INET, entry.substr(0, slash).c_str(), &network) != 1 || problem != std::errc{} ||
      stop != end || bits > 32)
    throw_no_address("'" + entry + "' is not a subnet such as 10.77.1.0/24", "correct " + origin);
  return uint64_t{ntohl(candidate.address.s_addr ^ network.s_addr)} >> (32 - bits) == 0;
}

InterfaceAddress first_listed(const std::vector<InterfaceAddress>& all, const std::string& list,
                              const std::string& origin) {
  constexpr const char* separators = ", \t";
  const InterfaceAddress* down = nullptr;
  for (size_t start = 0, end = 0; (start = list.find_first_not_of(separators, end)) != std::string::npos;) {
    end = list.find_first_of(separators, start);
    const std::string entry = real_interface_name(list.substr(start, end - start));
    for (const InterfaceAddress& candidate : all) {
      if (!fits(candidate, entry, origin)) continue;
      if (candidate.up) return candidate;
      if (down == nullptr) down = &candidate;
    }
  }
  if (down != nullptr)
    throw_no_address("interface " + down->name + " is down", "bring it up, or change " + origin);
  throw_no_address("no interface with an IPv4 address is called '" + list + "', or has an address there",
                   "correct " + origin);
}

std::string first_word(const std::string& text) {
  const size_t start = std::min(text.find_first_not_of(" \t"), text.size());
  return text.substr(start, text.find_first_of(" \t", start) - start);
}

}  // namespace

bool is_interface_chosen(const std::string& instance_data) {
  return !first_word(instance_data).empty() || text_setting("DAPPLE_NETDEV");
}

InterfaceAddress choose_interface(const std::string& instance_data) {
  const std::vector<InterfaceAddress> all = interface_addresses();
  if (const std::string list = first_word(instance_data); !list.empty())
    return first_listed(all, list, "the instance data in dat.conf");
  if (const std::optional<std::string> list = text_setting("DAPPLE_NETDEV"))
    return first_listed(all, *list, "DAPPLE_NETDEV");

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

const char* why_chosen(const InterfaceAddress& interface, const std::string& instance_data) {
  if (!first_word(instance_data).empty()) return "the network, on the interface that dat.conf names";
  if (text_setting("DAPPLE_NETDEV")) return "the network, on the interface that DAPPLE_NETDEV names";
  return interface.name == default_route_interface()
             ? "the network, on the interface of the default route"
             : "the network, on the first interface that is up, as none has the default route";
}

}  // namespace dapple::net
