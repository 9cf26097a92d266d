// How the registry reaches a transport.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace dapple {

class Device;
class Host;

// One request to open an adapter, as the registry resolved it.
struct AdapterSpec {
  std::string name;           // As the client gave it, without the RO_AWARE_ prefix.
  std::string variant;        // Within a transport: the connection manager for verbs, otherwise empty.
  std::string instance_data;  // Field 7 of the dat.conf line; empty for a built-in name.
  uint32_t api_major = 2;
  uint32_t api_minor = 0;
  bool relaxed_ordering = false;  // The client used the RO_AWARE_ prefix.
  bool needs_key = false;         // A network transport is to admit only peers that hold the user's key.
};

// Each transport defines one.
struct TransportModule {
  // Throws a Failure that names the step and the remedy.
  std::unique_ptr<Device> (*open)(Host& host, const AdapterSpec& spec);
};

}  // namespace dapple
