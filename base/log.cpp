#include "base/log.h"

#include <sys/utsname.h>
#include <syslog.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>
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

// Stock's mask of destinations.
constexpr unsigned long to_terminal = 1;
constexpr unsigned long to_syslog = 2;

// Of fixed width, so that lines sort by it. gmtime_r would take a lock, which a fork can strand.
void print_time(std::span<char> space) {
  using namespace std::chrono;
  const auto now = floor<microseconds>(system_clock::now());
  const year_month_day date{floor<days>(now)};
  const hh_mm_ss time{now - floor<days>(now)};
  std::snprintf(space.data(), space.size(), "%04d-%02u-%02uT%02d:%02d:%02d.%06dZ", int{date.year()},
                unsigned{date.month()}, unsigned{date.day()}, static_cast<int>(time.hours().count()),
                static_cast<int>(time.minutes().count()), static_cast<int>(time.seconds().count()),
                static_cast<int>(time.subseconds().count()));
}

}  // namespace

bool logs(Level level) noexcept {
  const int saved_errno = errno;
  const bool wanted = level <= chosen_level();
  errno = saved_errno;
  return wanted;
}

void log(Level level, const char* format, ...) noexcept {
  if (!logs(level)) return;
  const int saved_errno = errno;
  const NoCancellation no_cancellation;

  std::array<char, 1024> line{};
  const auto rest = [&] { return std::span{line}.subspan(std::strlen(line.data())); };
  utsname host{};
  uname(&host);
  print_time(line);
  std::snprintf(rest().data(), rest().size(), " %s ", host.nodename);
  const char* for_syslog = rest().data();  // It adds the time and the host itself.
  const std::string_view name = level_names[static_cast<size_t>(level)];
  std::snprintf(rest().data(), rest().size(), "dapple[%d] %.*s: ", getpid(), static_cast<int>(name.size()),
                name.data());
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(rest().data(), rest().size(), format, arguments);
  va_end(arguments);
  const std::span text{line.data(), rest().data()};
  std::ranges::replace_if(
      text, [](unsigned char letter) { return letter < ' ' || letter == 0x7F; }, '?');

  const unsigned long destinations = stock_mask("DAPL_DBG_DEST") | stock_mask("DAT_DBG_DEST");
  if ((destinations & to_syslog) != 0)
    syslog(LOG_USER | (level == Level::error ? LOG_ERR : LOG_INFO), "%s", for_syslog);
  if ((destinations & (to_terminal | to_syslog)) != to_syslog) {
    line[text.size()] = '\n';
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), text.size() + 1);
  }
  errno = saved_errno;
}

void check_log_setting() { (void)choice_setting("DAPPLE_LOG", level_names); }

}  // namespace dapple
