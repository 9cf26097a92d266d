// Reading dat.conf as people really save it.
#include <sys/stat.h>

#include <fstream>

#include "test/registry/conf_file.h"

namespace dapple::test {
namespace {

using namespace std::string_literals;

struct Reading {
  DAPPLE_CONF_STATE state{};
  std::string entries;    // Every field that matters, of the listed lines.
  std::string diagnoses;  // One on each line.
};

Reading read_conf() {
  const auto reader = [](const DAPPLE_CONF* conf, void* context) {
    Reading& reading = *static_cast<Reading*>(context);
    reading.state = conf->state;
    if (conf->problem != nullptr) reading.diagnoses = conf->problem->reason + "\n"s;
    for (size_t i = 0; i < conf->line_count; ++i) {
      const DAPPLE_CONF_LINE& line = conf->lines[i];
      const std::string where = "line " + std::to_string(line.number) + ": ";
      if (line.use != DAPPLE_LINE_IGNORED && *line.diagnosis != '\0')
        reading.diagnoses += where + line.diagnosis + "\n";
      if (line.use != DAPPLE_LINE_LISTED) continue;
      reading.entries += line.info.ia_name + "|"s + std::to_string(line.info.dapl_version_major) + "|" +
                         std::to_string(line.info.dapl_version_minor) + "|" +
                         std::to_string(line.info.is_thread_safe) + "|" + line.library + "|" +
                         line.instance_data + "\n";
    }
  };
  Reading reading;
  EXPECT_EQ(dapple_read_conf(2, reader, &reading), DAT_SUCCESS);
  return reading;
}

Reading read_bytes(const std::string& bytes) {
  const ConfFile file{bytes};
  return read_conf();
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

std::string widened(const std::u32string& text, size_t width, bool big_endian) {
  std::string bytes;
  for (const char32_t code : text) {
    for (size_t i = 0; i < width; ++i)
      bytes += static_cast<char>(code >> (8 * (big_endian ? width - 1 - i : i)));
  }
  return bytes;
}

const std::string first = "ofa-v2-ib0 u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 \"ib0 0\" \"\"\n";
const std::string second = "old u1.2 threadsafe default libdaplscm.so.1 dapl.1.2 \"mlx4_0 2\" \"\"\n";
const std::string clean = first + second;
const std::string first_entry = "ofa-v2-ib0|2|0|0|libdaplofa.so.2|ib0 0\n";
const std::string clean_entries = first_entry + "old|1|2|1|libdaplscm.so.1|mlx4_0 2\n";

TEST(Conf, SamplesReadAsTheirTableSays) {
  std::ifstream table{SAMPLES "/expected.tsv"};
  std::string file;
  std::string names;
  std::string diagnosis;
  std::getline(table, file);
  int count = 0;
  while (std::getline(table, file, '\t') && std::getline(table, names, '\t') &&
         std::getline(table, diagnosis)) {
    SCOPED_TRACE(file);
    const Variable path{"DAT_OVERRIDE", SAMPLES "/" + file};
    EXPECT_EQ(listed_names(), names);
    if (diagnosis.empty()) {
      EXPECT_EQ(read_conf().diagnoses, "");
    } else {
      EXPECT_TRUE(read_conf().diagnoses.ends_with(diagnosis + "\n")) << read_conf().diagnoses;
    }
    ++count;
  }
  EXPECT_EQ(count, 20);
}

TEST(Conf, HowItWasSavedMakesNoDifference) {
  const auto quoted_with = [](const std::string& open, const std::string& close) {
    return replaced(replaced(clean, " \"", " " + open), "\"", close);
  };
  const std::vector<std::string> variants{
      clean,
      replaced(clean, "\n", "\r"),
      replaced(clean, "\n", "\r\r\n"),
      replaced(clean, "\n", "\u2028"),
      replaced(clean, "\n", "\u0085"),
      replaced(clean, "\n", " \t\n\n\f\n  "),
      replaced(clean, "\n", "\r\n") + "\x1A",
      "\uFEFF" + first + "\uFEFF" + second,
      replaced(clean, " ", "\t"),
      replaced(clean, " ", "   "),
      replaced(clean, " ", "\u00A0"),
      replaced(clean, " ", "\xA0"),
      replaced(clean, " ", "\u3000"),
      replaced(clean, " ", "\u200B "),
      replaced(clean, " default", std::string(60000, ' ') + "default"),
      replaced(clean, "-", "\u2011"),
      replaced(clean, "-", "\u2013"),
      replaced(clean, "\"", "'"),
      quoted_with("\u201E", "\u201C"),
      quoted_with("\u2018", "\u2019"),
      quoted_with("\x93", "\x94"),
      quoted_with("\u00AB\u00A0", "\u00A0\u00BB"),
      replaced(replaced(replaced(clean, "default", "Default"), " u", " U"), "threadsafe", "ThreadSafe"),
      replaced(clean, "default", "\"default\""),
      replaced(clean, " \"\"\n", "\n"),
      replaced(clean, "\n", " # it's \"open\n  #indented \xE9\n"),
  };
  for (const std::string& variant : variants) {
    EXPECT_EQ(read_bytes(variant).entries, clean_entries) << variant.substr(0, 200);
  }
}

TEST(Conf, WideEncodingsAreRead) {
  const std::u32string text{clean.begin(), clean.end()};
  for (const size_t width : {2U, 4U}) {
    for (const bool big_endian : {false, true}) {
      EXPECT_EQ(read_bytes(widened(text, width, big_endian)).entries, clean_entries);
      EXPECT_EQ(read_bytes(widened(U"\uFEFF# caf\u00E9\r\n" + text, width, big_endian)).entries,
                clean_entries);
    }
  }
  const std::u32string name{0xFEFF, 0xE9, 0xD83D, 0xDE00};
  EXPECT_EQ(read_bytes(widened(name + text, 2, false)).entries, "\u00E9\U0001F600" + clean_entries);
}

TEST(Conf, DamagedWideTextKeepsItsEntries) {
  const std::u32string text{clean.begin(), clean.end()};
  const std::u32string comment{0xFEFF, '#', 0xDC00, 0xD800, 0xD800, 0xFFFFFFFF, 0xD800, '\n'};
  for (const size_t width : {2U, 4U}) {
    for (const bool big_endian : {false, true}) {
      const std::string bytes = widened(comment + text + U'#' + char32_t{0xD800}, width, big_endian);
      EXPECT_EQ(read_bytes(bytes).entries, clean_entries);
      EXPECT_EQ(read_bytes(bytes.substr(0, bytes.size() - 1)).entries, clean_entries);
    }
  }
}

TEST(Conf, QuotesProtectBlanksHashesAndEscapes) {
  EXPECT_EQ(read_bytes(R"("a b" u2.0 threadsafe default lib#1 x.1.0 "#\"\\" "")").entries,
            "a b|2|0|1|lib#1|#\"\\\n");
}

TEST(Conf, AnAmbiguousLineIsSkippedWithItsCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {replaced(second, "u1.2", "1.2"), "field 2"},
      {replaced(second, "u1.2", "u1,2"), "field 2"},
      {replaced(second, "u1.2", "u99999999999.2"), "field 2"},
      {replaced(second, "default", "yes"), "field 4"},
      {replaced(second, "libdaplscm.so.1", "\"\""), "field 5"},
      {replaced(second, "dapl.1.2 ", ""), "field 6"},
      {replaced(second, "old", "\"\""), "the name is empty"},
      {replaced(second, "\"mlx4_0 2\" \"\"", "mlx4_0 2"), "field 8 looks like a port"},
      {replaced(second, "\"mlx4_0 2\"", "mlx4_0\""), "a quote stands inside a word"},
      {replaced(second, "\"mlx4_0 2\"", "\"mlx4_0 \"2"), "text follows a closing quote"},
      {replaced(second, "\n", " port two\n"), "10 fields"},
      {replaced(second, " \"mlx4_0 2\" \"\"", ""), "6 fields"},
      {replaced(second, "old", "o\0ld"s), "a field holds a control character"},
      {"#" + std::string(64 << 10, '-') + "\n", "the line is longer than 64 KiB"},
  };
  for (const auto& [line, cause] : cases) {
    const Reading reading = read_bytes(first + line + second);
    EXPECT_EQ(reading.entries, clean_entries) << cause;
    EXPECT_TRUE(reading.diagnoses.starts_with("line 2: " + cause)) << reading.diagnoses;
  }
}

TEST(Conf, KernelEntriesAreIgnored) {
  EXPECT_EQ(read_bytes(first + replaced(second, "u1.2", "k1.2")).entries, first_entry);
}

TEST(Conf, ANameMayHave255Bytes) {
  const std::string name(255, 'n');
  const ConfFile file{entry(name, "libdapple-shm.so") + entry(name + "n", "libdapple-shm.so")};
  EXPECT_EQ(listed_names(), name);
  EXPECT_EQ(Opened{name}.code, DAT_SUCCESS);
  EXPECT_EQ(Opened{name + "n"}.code, invalid_argument(1));
}

TEST(Conf, EntriesSurviveAFloodOfRubbish) {
  const Reading reading = read_bytes(first + replaced(std::string(3000, '\n'), "\n", "x\n") + second);
  EXPECT_EQ(reading.entries, clean_entries);
  EXPECT_TRUE(reading.diagnoses.ends_with("later malformed lines are not reported\n"));
}

void expect_refused(const std::string& cause) {
  const Reading reading = read_conf();
  EXPECT_EQ(reading.state, DAPPLE_CONF_REFUSED);
  EXPECT_CONTAINS(reading.diagnoses, getenv("DAT_OVERRIDE") + ": "s + cause);
  DAT_COUNT count = -1;
  EXPECT_EQ(dat_registry_list_providers(0, &count, nullptr), error(DAT_INTERNAL_ERROR));
  EXPECT_EQ(count, 0);
  EXPECT_CONTAINS(Opened{"old"}.failure, cause);
  EXPECT_EQ(Opened{"dapple-shm"}.code, DAT_SUCCESS);
}

TEST(Conf, TheLargestFileIs1MiB) {
  const std::string padding = replaced(std::string(32, '\n'), "\n", std::string(32767, '#') + "\n");
  const std::string largest = clean + padding.substr(clean.size());
  EXPECT_EQ(read_bytes(largest).entries, clean_entries);
  const ConfFile file{largest + "\n"};
  expect_refused("the file is larger than 1 MiB");
}

TEST(Conf, WhatIsNoFileIsRefused) {
  const ConfFile file{""};
  ASSERT_EQ(unlink(file.path().c_str()), 0);
  ASSERT_EQ(mkfifo(file.path().c_str(), 0600), 0);
  expect_refused("it is a device or a pipe");
  setenv("DAT_OVERRIDE", "/dev/zero", 1);
  expect_refused("it is a device or a pipe");
  setenv("DAT_OVERRIDE", SAMPLES, 1);
  expect_refused("it is a folder");
}

TEST(Conf, DiagnosesAreLoggedOnlyOnRequest) {
  const ConfFile file{first + "oops\n"};
  const auto log_of_listing = [](const char* level) {
    const Variable log{"DAPPLE_LOG", level};
    testing::internal::CaptureStderr();
    listed_names();
    return testing::internal::GetCapturedStderr();
  };
  EXPECT_EQ(log_of_listing(""), "");
  EXPECT_CONTAINS(log_of_listing("error"), file.path() + ": line 2: 1 field");
}

}  // namespace
}  // namespace dapple::test
