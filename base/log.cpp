#include "base/log.h"

#include <syslog.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "base/cancellation.h"
#include "base/settings.h"

namespace dapple {
namespace {

constexpr std::array<std::string_view, 5> level_names{"off", "error", "warning", "info", "debug"};

unsigned long stock_mask(const char* variable) {
  const char* text = secure_getenv(variable);
  return text != nullptr ? std::strtoul(text, nullptr, 0) : 0;
}

Level chosen_level() {
  if (const char* text = secure_getenv("DAPPLE_LOG"); text != nullptr && *text != '\0') {
    const auto* found = std::ranges::find(level_names, text);
    // Whoever misspells the level wants a log, and the first line of it says what is wrong.
    return found == level_names.end() ? Level::error : static_cast<Level>(found - level_names.begin());
  }
  const unsigned long mask = stock_mask("DAPL_DBG_TYPE") | stock_mask("DAT_DBG_TYPE");
  if (mask >= 0x10) return Level::debug;
  if (mask >= 0x4) return Level::info;
  if (mask >= 0x2) return Level::warning;
  return mask != 0 ? Level::error : Level::off;
}

bool wants_syslog() { return ((stock_mask("DAPL_DBG_DEST") | stock_mask("DAT_DBG_DEST")) & 2) != 0; }

}  // namespace

void log(Level level, const char* format, ...) noexcept {
  if (level > chosen_level()) return;
  const int saved_errno = errno;
  const NoCancellation no_cancellation;

  std::array<char, 1024> line{};
  const std::string_view name = level_names[static_cast<size_t>(level)];
  const int prefix = std::snprintf(line.data(), line.size(), "dapple[%d] %.*s: ", getpid(),
                                   static_cast<int>(name.size()), name.data());
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(line.data() + prefix, line.size() - 1 - static_cast<size_t>(prefix), format, arguments);
  va_end(arguments);

  if (wants_syslog()) {
    syslog(LOG_USER | (level == Level::error ? LOG_ERR : LOG_INFO), "%s", line.data());
  } else {
    const size_t length = std::string_view{line.data()}.size();
    line[length] = '\n';
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), length + 1);
  }
  errno = saved_errno;
}

void check_log_setting() { (void)choice_setting("DAPPLE_LOG", level_names); }

}  // namespace dapple
