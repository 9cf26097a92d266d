// Which transport carries the connections to other hosts.
#pragma once

#include <memory>
#include <string>

#include "dapl/transport/transport.h"

namespace dapple::any {

// In the order of DAPPLE_REMOTE's values.
enum class Kind { verbs, fabric, net, none };

struct Choice {
  Kind kind = Kind::none;
  std::string reason;
  std::unique_ptr<Device> device{};  // Null for none.

  [[nodiscard]] std::string name() const;
};

// Opens the one that DAPPLE_REMOTE names, or else the best that works. Only a wrong DAPPLE_REMOTE, or one
// whose transport lacks more than a key, fails the open.
Choice choose_remote(Host& host, const AdapterSpec& spec);

}  // namespace dapple::any
