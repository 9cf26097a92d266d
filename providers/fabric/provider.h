// Which of libfabric's providers an adapter uses.
#pragma once

#include <netinet/in.h>

#include <string>

#include "providers/fabric/library.h"

namespace dapple::fabric {

// The words of a dat.conf line's instance data. Each may be empty.
struct Parameters {
  // Throws a Failure.
  static Parameters parse(const std::string& instance_data);

  std::string provider;
  std::string domain;
  std::string interface;
};

// The one that is named, or else one that FI_PROVIDER names, or else the best that drives hardware. Of its
// domains, one at `address` comes first. Throws a Failure.
Owned<fi_info> choose_provider(const Parameters& parameters, in_addr address);

}  // namespace dapple::fabric
