#include "base/failure.h"

#include <array>
#include <cstring>
#include <utility>

#include "base/log.h"

namespace dapple {

const char* name_of(Step step) noexcept {
  static constexpr std::array names{"file", "line",    "setting", "library", "device",
                                    "port", "address", "limit",   "resource"};
  return names[static_cast<size_t>(step)];
}

Failure::Failure(DAT_RETURN code, Step step, std::string reason, std::string remedy)
    : code_{code}, step_{step}, reason_{std::move(reason)}, remedy_{std::move(remedy)} {}

void Failure::log() const noexcept {
  dapple::log(Level::error, "%s: %s%s%s", name_of(step_), reason_.c_str(), remedy_.empty() ? "" : "; ",
              remedy_.c_str());
}

std::string errno_text(int error_number) {
  std::array<char, 128> buffer{};
  return strerror_r(error_number, buffer.data(), buffer.size());
}

void throw_exhausted(std::string_view call, int error_number, DAT_RETURN_SUBTYPE resource) {
  const char* remedy = error_number == EMFILE   ? "raise the open-file limit (ulimit -n)"
                       : error_number == ENFILE ? "raise the host's open-file limit (sysctl fs.file-max)"
                                                : nullptr;
  // DAT has no subtype for descriptors.
  const bool blames_memory = resource == DAT_RESOURCE_MEMORY || resource == DAT_RESOURCE_MEMORY_REGION;
  if (remedy != nullptr && blames_memory) resource = DAT_RESOURCE_DEVICE;
  throw Failure{out_of(resource), Step::resource, std::string{call} + ": " + errno_text(error_number),
                remedy != nullptr ? remedy : ""};
}

}  // namespace dapple
