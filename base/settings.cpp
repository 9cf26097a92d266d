#include "base/settings.h"

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cinttypes>
#include <cstdlib>

#include "base/failure.h"
#include "base/log.h"

namespace dapple {
namespace {

[[noreturn]] void refuse(const char* variable, const std::string& value, const std::string& accepted) {
  throw Failure{error(DAT_INVALID_PARAMETER), Step::setting,
                std::string{variable} + "=" + value + " is not valid", "unset it, or set it to " + accepted};
}

}  // namespace

std::optional<std::string> text_setting(const char* variable) {
  const char* value = secure_getenv(variable);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::optional<uint64_t> exact_number_setting(const char* variable, uint64_t lowest, uint64_t highest) {
  const auto text = text_setting(variable);
  if (!text) return std::nullopt;
  char* end = nullptr;
  errno = 0;
  const uint64_t value = std::strtoull(text->c_str(), &end, 0);
  const bool well_formed =
      std::isdigit(static_cast<unsigned char>(text->front())) != 0 && *end == '\0' && errno == 0;
  if (!well_formed || value < lowest || value > highest) {
    refuse(variable, *text, "a number from " + std::to_string(lowest) + " to " + std::to_string(highest));
  }
  return value;
}

std::optional<uint64_t> number_setting(const char* variable, uint64_t lowest, uint64_t highest) {
  if (!std::string_view{variable}.starts_with("DAPL_"))
    return exact_number_setting(variable, lowest, highest);
  const auto text = text_setting(variable);
  if (!text) return std::nullopt;
  char* end = nullptr;
  const long long written = std::strtoll(text->c_str(), &end, 0);
  if (end == text->c_str() || written < 0) {
    log(Level::warning, "%s=%s is ignored: it is not a number from %" PRIu64 " to %" PRIu64, variable,
        text->c_str(), lowest, highest);
    return std::nullopt;
  }
  const uint64_t value = std::clamp(static_cast<uint64_t>(written), lowest, highest);
  if (*end != '\0' || value != static_cast<uint64_t>(written))
    log(Level::warning, "%s=%s is taken as %" PRIu64, variable, text->c_str(), value);
  return value;
}

std::optional<size_t> choice_setting(const char* variable, std::span<const std::string_view> choices) {
  const auto text = text_setting(variable);
  if (!text) return std::nullopt;
  const auto found = std::ranges::find(choices, *text);
  if (found != choices.end()) return static_cast<size_t>(found - choices.begin());

  std::string accepted = "one of";
  for (const std::string_view choice : choices) accepted.append(" ").append(choice);
  refuse(variable, *text, accepted);
}

}  // namespace dapple
