// libfabric itself: loading it, and owning its objects.
#pragma once

#include <rdma/fabric.h>

#include <memory>
#include <string>
#include <string_view>

namespace dapple::fabric {

inline constexpr uint32_t oldest_version = FI_VERSION(1, 17);

// All other calls go through the objects that these make. libfabric only appends to its structures, and we
// allocate none ourselves, so the newest version of each function serves.
struct Library {
  decltype(&fi_getinfo) getinfo;
  decltype(&fi_dupinfo) dupinfo;
  decltype(&fi_freeinfo) freeinfo;
  decltype(&fi_fabric) fabric;
  const char* (*strerror)(int);
  uint32_t version;
};

// The first call loads it, or throws a Failure. Nothing unloads it: it has threads and exit handlers.
const Library& library();

std::string version_text(uint32_t version);

// Throws a Failure if `result`, from libfabric's `call`, is an error.
void check(long result, std::string_view call);
// Throws a Failure if the process is out of descriptors, which libfabric takes for a missing provider.
void check_descriptors(std::string_view call);

struct Closer {
  void operator()(fi_info* info) const noexcept { library().freeinfo(info); }
  template <class Object>
  void operator()(Object* object) const noexcept {
    fi_close(&object->fid);
  }
};

template <class Object>
using Owned = std::unique_ptr<Object, Closer>;

}  // namespace dapple::fabric
