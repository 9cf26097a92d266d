// What dat.conf says, and what happens when each adapter is opened.
#pragma once

#include <dapple/diagnostics.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace dapple::datinfo {

struct Problem {
  std::string step;
  std::string reason;
  std::string remedy;
};

struct Limit {
  const char* key;
  const char* label;
  uint64_t value;
};

// What an open adapter reports. A string is empty where the provider says nothing.
struct Details {
  std::string device;
  std::string family;
  std::string address;
  std::string copy_path;
  std::string remote;
  std::string remote_reason;
  std::vector<Limit> limits;
};

// A line of a file, or a built-in adapter.
struct Entry {
  uint32_t line = 0;  // 0 for a built-in.
  DAPPLE_LINE_USE use = DAPPLE_LINE_LISTED;
  DAT_PROVIDER_INFO info{};
  std::string library;
  std::string instance_data;
  bool foreign = false;
  std::string note;

  // An adapter may have both: it opens, but its limit is too low to be of use.
  std::optional<Details> details;
  std::optional<Problem> problem;

  [[nodiscard]] std::string name() const { return info.ia_name; }
  [[nodiscard]] std::string version() const;
  [[nodiscard]] const char* status() const;
};

struct File {
  std::string path;
  DAPPLE_CONF_STATE state = DAPPLE_CONF_ABSENT;
  std::optional<Problem> problem;
  std::vector<Entry> entries;
};

struct Survey {
  std::vector<File> files;  // Every one in which a name is looked up.
  std::vector<Entry> built_ins;
  std::string redirect;  // DAPPLE_IA.
  std::vector<std::string> unknown_names;
  std::optional<uint64_t> locked_memory_limit;
  bool named = false;  // Only the adapters that were asked for are here.
  bool healthy = true;
};

// Opens every adapter in turn, or those in `names`. Takes DAPPLE_IA out of the environment.
Survey take_survey(const std::vector<std::string>& names);

}  // namespace dapple::datinfo
