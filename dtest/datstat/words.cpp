#include "dtest/datstat/words.h"

#include <cinttypes>
#include <span>

#include "dtest/common/error.h"

namespace dapple::datstat {
namespace {

using tool::format;

std::string scaled(double value, double step, std::span<const char* const> units) {
  size_t unit = 0;
  for (; value >= step && unit + 1 < units.size(); ++unit) value /= step;
  return format("%.*f%s", unit == 0 ? 0 : 1, value, units[unit]);
}

struct Flag {
  uint32_t bit;
  const char* name;
};

std::string flags_text(uint32_t flags, std::initializer_list<Flag> names) {
  std::string text;
  for (const auto& [bit, name] : names) {
    if ((flags & bit) != 0) text.append(text.empty() ? "" : ",").append(name);
  }
  return text.empty() ? "none" : text;
}

}  // namespace

std::string escaped(std::string_view text) {
  std::string safe;
  for (const char letter : text) {
    if (letter >= ' ' && letter <= '~' && letter != '\\') {
      safe += letter;
    } else {
      safe += format("\\x%02x", static_cast<unsigned char>(letter));
    }
  }
  return safe;
}

std::string duration_text(Stamp duration) {
  const int64_t seconds = duration / second;
  if (seconds < 120) return format("%" PRId64 " s", seconds);
  if (seconds < 7200) return format("%" PRId64 " min", seconds / 60);
  return format("%" PRId64 " h", seconds / 3600);
}

std::string bytes_text(double bytes) {
  static constexpr std::array units{" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB"};
  return scaled(bytes, 1024, units);
}

std::string count_text(double count) {
  static constexpr std::array units{"", "k", "M", "G", "T", "P", "E"};
  return scaled(count, 1000, units);
}

std::string handle_text(uint64_t handle) { return format("0x%" PRIx64, handle); }

std::string counted(uint64_t count, const char* noun) {
  return format("%" PRIu64 " %s%s", count, noun, count == 1 ? "" : "s");
}

const char* state_name(uint32_t endpoint_state) {
  switch (endpoint_state) {
    case DAT_EP_STATE_UNCONNECTED: return "unconnected";
    case DAT_EP_STATE_RESERVED: return "reserved";
    case DAT_EP_STATE_PASSIVE_CONNECTION_PENDING:
    case DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING: return "offered";
    case DAT_EP_STATE_ACTIVE_CONNECTION_PENDING: return "connecting";
    case DAT_EP_STATE_COMPLETION_PENDING: return "accepting";
    case DAT_EP_STATE_CONNECTED: return "connected";
    case DAT_EP_STATE_DISCONNECT_PENDING: return "draining";
    case DAT_EP_STATE_DISCONNECTED: return "disconnected";
    default: return "unknown";
  }
}

const char* consumer_name(const record::Evd& evd) {
  if (evd.waiter.value != 0) return "waits";
  return evd.polled != 0 ? "polls" : "absent";
}

std::string streams_text(uint32_t evd_flags) {
  return flags_text(evd_flags, {{DAT_EVD_DTO_FLAG, "dto"},
                                {DAT_EVD_RMR_BIND_FLAG, "bind"},
                                {DAT_EVD_CONNECTION_FLAG, "connection"},
                                {DAT_EVD_CR_FLAG, "cr"},
                                {DAT_EVD_ASYNC_FLAG, "async"},
                                {DAT_EVD_SOFTWARE_FLAG, "software"}});
}

std::string rights_text(uint32_t rights) {
  return flags_text(rights, {{local_read, "read"},
                             {local_write, "write"},
                             {remote_read, "remote-read"},
                             {remote_write, "remote-write"},
                             {remote_atomic, "remote-atomic"}});
}

}  // namespace dapple::datstat
