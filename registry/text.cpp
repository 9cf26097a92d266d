#include "registry/text.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <new>

#include "base/fork.h"

namespace dapple::registry {
namespace {

using namespace std::string_view_literals;

struct Encoding {
  const char* name;
  size_t width;
  bool big_endian;
};

// glibc has these built in. Its "UTF-16" and "UTF-32" are modules, which a container or sysroot may lack.
constexpr std::array wide_encodings{Encoding{"UCS-4LE", 4, false}, Encoding{"UCS-4BE", 4, true},
                                    Encoding{"UCS-2LE", 2, false}, Encoding{"UCS-2BE", 2, true}};

char32_t unit_at(std::string_view bytes, size_t offset, Encoding encoding) {
  char32_t unit = 0;
  for (size_t i = 0; i < encoding.width; ++i) {
    const size_t index = offset + (encoding.big_endian ? i : encoding.width - 1 - i);
    unit = unit << 8 | static_cast<unsigned char>(bytes[index]);
  }
  return unit;
}

// Wide text starts with a byte-order mark or, failing that, with two ASCII characters.
const Encoding* wide_encoding_of(std::string_view bytes) {
  const auto is_ascii = [](char32_t unit) { return unit > 0 && unit < 0x80; };
  for (const Encoding& encoding : wide_encodings) {
    if (bytes.size() < encoding.width) continue;
    const char32_t first = unit_at(bytes, 0, encoding);
    if (first == 0xFEFF) return &encoding;
    if (bytes.size() >= 2 * encoding.width && is_ascii(first) &&
        is_ascii(unit_at(bytes, encoding.width, encoding))) {
      return &encoding;
    }
  }
  return nullptr;
}

// Takes characters off `bytes`, up to a unit that is none, and writes their UTF-8: at most twice as much.
void convert(const char* encoding, std::string_view& bytes, char*& out) {
  const NoFork no_fork;
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) throw std::bad_alloc{};
  char* in = const_cast<char*>(bytes.data());
  size_t left = bytes.size();
  size_t room = 2 * left;
  iconv(converter, &in, &left, &out, &room);
  iconv_close(converter);
  bytes = {in, left};
}

// UCS-2 stops at UTF-16's surrogate pairs, and at damage, which must not cost the rest of the file.
std::string to_utf8(std::string_view bytes, const Encoding& encoding) {
  std::string text(2 * bytes.size(), '\0');
  char* out = text.data();
  for (convert(encoding.name, bytes, out); bytes.size() >= encoding.width;
       convert(encoding.name, bytes, out)) {
    const char32_t high = unit_at(bytes, 0, encoding) - 0xD800;
    const char32_t low =
        bytes.size() >= 2 * encoding.width ? unit_at(bytes, encoding.width, encoding) - 0xDC00 : 0x400;
    const bool is_pair = high < 0x400 && low < 0x400;
    const char32_t code = is_pair ? 0x10000 + (high << 10 | low) : 0xFFFD;
    std::string_view character{reinterpret_cast<const char*>(&code), sizeof code};
    convert("WCHAR_T", character, out);
    bytes.remove_prefix(encoding.width * (is_pair ? 2 : 1));
  }
  return {text.data(), out};
}

size_t line_end_length(std::string_view text) {
  if (text.front() >= ' ' && text.front() <= '~') return 0;
  // The first is what a second conversion to DOS line ends leaves.
  for (const auto end : {"\r\r\n"sv, "\r\n"sv, "\r"sv, "\n"sv, "\u0085"sv, "\u2028"sv, "\u2029"sv}) {
    if (text.starts_with(end)) return end.size();
  }
  return 0;
}

struct Character {
  char32_t code;
  size_t length;
};

// A byte that starts no UTF-8 sequence is read as Windows-1252.
Character first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const size_t length = lead >= 0xF0 ? 4 : (lead >= 0xE0 ? 3 : 2);
  const auto continues = [](char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; };
  if (lead >= 0xC2 && text.size() >= length && std::ranges::all_of(text.substr(1, length - 1), continues)) {
    char32_t code = lead & (0x7FU >> length);
    for (const char byte : text.substr(1, length - 1))
      code = code << 6 | (static_cast<char32_t>(byte) & 0x3F);
    return {code, length};
  }
  switch (lead) {
    case 0x82: return {U'\u201A', 1};
    case 0x84: return {U'\u201E', 1};
    case 0x91: return {U'\u2018', 1};
    case 0x92: return {U'\u2019', 1};
    case 0x93: return {U'\u201C', 1};
    case 0x94: return {U'\u201D', 1};
    case 0x96: return {U'\u2013', 1};
    default: return {lead, 1};
  }
}

constexpr auto blanks =
    U"\t\v\f\u00A0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200A"
    U"\u202F\u205F\u3000"sv;
constexpr auto double_quotes = U"\u00AB\u00BB\u201C\u201D\u201E\u201F\u2033\uFF02"sv;
constexpr auto single_quotes = U"\u2018\u2019\u201A\u201B\u2032"sv;
constexpr auto dashes = U"\u2010\u2011\u2012\u2013\u2212"sv;
// DOS's end-of-file mark, the soft hyphen, zero-width and direction marks, and the byte-order mark.
constexpr auto invisible = U"\x1A\u00AD\u200B\u200C\u200D\u200E\u200F\u2060\uFEFF"sv;

}  // namespace

std::string with_plain_encoding(std::string_view bytes) {
  const Encoding* wide = wide_encoding_of(bytes);
  const std::string decoded = wide != nullptr ? to_utf8(bytes, *wide) : std::string{bytes};
  std::string text;
  text.reserve(decoded.size());
  for (std::string_view rest = decoded; !rest.empty();) {
    const size_t end = line_end_length(rest);
    text += end != 0 ? '\n' : rest.front();
    rest.remove_prefix(std::max<size_t>(end, 1));
  }
  return text;
}

PlainLine with_plain_characters(std::string_view line) {
  PlainLine plain;
  bool in_comment = false;  // Only decides what is worth telling the user.
  while (!line.empty()) {
    if (line.front() >= ' ' && line.front() <= '~') {
      in_comment = in_comment || line.front() == '#';
      plain.text += line.front();
      line.remove_prefix(1);
      continue;
    }
    const auto [code, length] = first_character(line);
    const auto among = [code = code](std::u32string_view set) { return set.find(code) != set.npos; };
    if (among(blanks)) {
      plain.text += ' ';
    } else if (among(double_quotes) || among(single_quotes)) {
      plain.text += among(double_quotes) ? '"' : '\'';
      plain.had_curly_quotes = plain.had_curly_quotes || !in_comment;
    } else if (among(dashes)) {
      plain.text += '-';
      plain.had_dashes = plain.had_dashes || !in_comment;
    } else if (!among(invisible)) {
      plain.text += line.substr(0, length);
    }
    line.remove_prefix(length);
  }
  return plain;
}

std::string lower_case(std::string_view text) {
  std::string lower{text};
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

}  // namespace dapple::registry
