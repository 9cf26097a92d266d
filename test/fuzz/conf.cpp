// dat.conf: any bytes parse, and a listed entry survives being written out cleanly and read again.
#include <cstdlib>
#include <string>

#include "registry/conf.h"

namespace {

using dapple::registry::Line;

void require(bool condition) {
  if (!condition) std::abort();
}

bool is_printable_ascii(const std::string& text) {
  for (const char character : text) {
    if (character < ' ' || character > '~') return false;
  }
  return true;
}

std::string quoted(const std::string& text) {
  std::string field = "\"";
  for (const char character : text) field += std::string{'\\', character};
  return field + "\" ";
}

void check_round_trip(const Line& line) {
  const std::string text = quoted(line.key.name) + "u" + std::to_string(line.key.major) + "." +
                           std::to_string(line.key.minor) + (line.key.thread_safe ? " " : " non") +
                           "threadsafe default " + quoted(line.library) + "x.1.0 " +
                           quoted(line.instance_data);
  if (text.size() > dapple::registry::max_line_length || !is_printable_ascii(text)) return;
  const auto again = dapple::registry::parse_conf(text);
  require(again.size() == 1 && again[0].use == Line::Use::listed && again[0].key == line.key);
  require(again[0].library == line.library && again[0].instance_data == line.instance_data);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  uint32_t previous = 0;
  for (const Line& line : dapple::registry::parse_conf({reinterpret_cast<const char*>(data), size})) {
    require(line.number > previous);
    previous = line.number;
    require(line.key.name.size() < DAT_NAME_MAX_LENGTH);
    if (line.use != Line::Use::listed) {
      require(!line.diagnosis.empty());
      continue;
    }
    require(!line.key.name.empty() && line.key.name == line.key.info().ia_name);
    check_round_trip(line);
  }
  return 0;
}
