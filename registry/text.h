// Undoing what editors, web pages and mail programs do to a text file.
#pragma once

#include <string>
#include <string_view>

namespace dapple::registry {

// Converts UTF-16 and UTF-32 to UTF-8, and every kind of line end to '\n'.
std::string with_plain_encoding(std::string_view bytes);

struct PlainLine {
  std::string text;
  bool had_curly_quotes = false;
  bool had_dashes = false;
};

// Replaces typographic blanks, quotes and dashes with ASCII ones, and drops invisible characters.
PlainLine with_plain_characters(std::string_view line);

// ASCII only, whatever the client's locale.
std::string lower_case(std::string_view text);

}  // namespace dapple::registry
