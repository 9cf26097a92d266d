#include "providers/fabric/provider.h"

#include <rdma/fi_errno.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <sstream>

#include "base/failure.h"
#include "base/settings.h"

namespace dapple::fabric {
namespace {

// Best first. A job that asks for a fabric must not run on TCP unnoticed, which psm3 can do too.
constexpr std::array hardware_providers{"cxi", "efa", "opx", "psm2", "verbs"};

Owned<fi_info> duplicate(const fi_info* info) {
  Owned<fi_info> copy{library().dupinfo(info)};
  if (!copy) throw std::bad_alloc{};
  return copy;
}

// What that provider offers, or with an empty name any. Null if there is nothing.
Owned<fi_info> offers_of(const std::string& provider) {
  const Owned<fi_info> hints = duplicate(nullptr);
  hints->caps = FI_MSG | FI_TAGGED;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
  fi_domain_attr& domain = *hints->domain_attr;
  domain.mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
  domain.threading = FI_THREAD_DOMAIN;
  domain.resource_mgmt = FI_RM_ENABLED;
  domain.data_progress = FI_PROGRESS_MANUAL;
  if (!provider.empty()) {
    hints->fabric_attr->prov_name = strdup(provider.c_str());
    if (hints->fabric_attr->prov_name == nullptr) throw std::bad_alloc{};
  }
  fi_info* offers = nullptr;
  // Before 1.18 the interface leaves RDMA off on the older EFA devices, which then copy every bulk.
  const uint32_t version = std::min<uint32_t>(library().version, FI_VERSION(1, 18));
  const int result = library().getinfo(version, nullptr, nullptr, 0, hints.get(), &offers);
  if (result != -FI_ENODATA) check(result, "fi_getinfo");
  return Owned<fi_info>{offers};
}

bool is_at(const fi_info& offer, in_addr address) noexcept {
  const auto* source = static_cast<const sockaddr_in*>(offer.src_addr);
  return (offer.addr_format == FI_SOCKADDR_IN || offer.addr_format == FI_SOCKADDR) && source != nullptr &&
         source->sin_family == AF_INET && source->sin_addr.s_addr == address.s_addr;
}

// Null if none has that domain.
Owned<fi_info> best_of(const Owned<fi_info>& offers, const std::string& domain, in_addr address) {
  const fi_info* best = nullptr;
  for (const fi_info* offer = offers.get(); offer != nullptr; offer = offer->next) {
    if (!domain.empty() && domain != offer->domain_attr->name) continue;
    if (best == nullptr || (!is_at(*best, address) && is_at(*offer, address) &&
                            std::strcmp(best->fabric_attr->prov_name, offer->fabric_attr->prov_name) == 0)) {
      best = offer;
    }
  }
  return best != nullptr ? duplicate(best) : nullptr;
}

}  // namespace

Parameters Parameters::parse(const std::string& instance_data) {
  Parameters parameters;
  std::istringstream words{instance_data};
  for (std::string word; words >> word;) {
    const size_t value = word.find('=') + 1;
    const std::string name = word.substr(0, value);
    std::string* const place = name == "provider="    ? &parameters.provider
                               : name == "domain="    ? &parameters.domain
                               : name == "interface=" ? &parameters.interface
                                                      : nullptr;
    if (place == nullptr || value == word.size()) {
      throw Failure{error(DAT_INVALID_PARAMETER), Step::line, "the instance data has the word '" + word + "'",
                    "write provider=NAME, domain=NAME or interface=NAME"};
    }
    *place = word.substr(value);
  }
  return parameters;
}

Owned<fi_info> choose_provider(const Parameters& parameters, in_addr address) {
  const std::string filter = text_setting("FI_PROVIDER").value_or("");
  // A filter that begins with a caret only says what to leave out.
  const std::string named = !parameters.provider.empty() ? parameters.provider
                            : filter.starts_with('^')    ? ""
                                                         : filter;
  if (!named.empty()) {
    if (auto best = best_of(offers_of(parameters.provider), parameters.domain, address)) return best;
  } else {
    for (const char* provider : hardware_providers) {
      if (auto best = best_of(offers_of(provider), parameters.domain, address)) return best;
    }
  }
  check_descriptors("fi_getinfo");
  throw Failure{error(DAT_PROVIDER_NOT_FOUND), Step::device,
                "libfabric " + version_text(library().version) + " has no " +
                    (named.empty() ? "hardware provider" : "provider '" + named + "'") +
                    " with reliable datagrams" +
                    (parameters.domain.empty() ? "" : " on domain '" + parameters.domain + "'") +
                    (filter.empty() || filter == named ? "" : " that FI_PROVIDER allows"),
                "name one that fi_info -t FI_EP_RDM lists, in dat.conf or FI_PROVIDER, or use dapple-net"};
}

}  // namespace dapple::fabric
