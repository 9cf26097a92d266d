// A dat.conf that is in force for the length of a test.
#pragma once

#include <dapple/diagnostics.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "base/status.h"

namespace dapple::test {

class Variable {
 public:
  Variable(const char* name, const std::string& value) : name_{name} { setenv(name, value.c_str(), 1); }
  ~Variable() { unsetenv(name_); }
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;

 private:
  const char* name_;
};

class ConfFile {
 public:
  explicit ConfFile(const std::string& bytes) {
    const int fd = mkstemp(path_.data());
    EXPECT_EQ(write(fd, bytes.data(), bytes.size()), static_cast<ssize_t>(bytes.size()));
    close(fd);
    setenv("DAT_OVERRIDE", path_.c_str(), 1);
  }
  ~ConfFile() {
    unsetenv("DAT_OVERRIDE");
    unlink(path_.c_str());
  }
  ConfFile(const ConfFile&) = delete;
  ConfFile& operator=(const ConfFile&) = delete;

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_ = testing::TempDir() + "dat.conf-XXXXXX";
};

inline std::string entry(const std::string& name, const std::string& library, const std::string& data = "",
                         const std::string& key = "u2.0 nonthreadsafe") {
  return name + " " + key + " default " + library + " test.1.0 \"" + data + "\" \"\"\n";
}

// The listed names, with a blank between them.
inline std::string listed_names() {
  std::vector<DAT_PROVIDER_INFO> infos(16);
  std::vector<DAT_PROVIDER_INFO*> pointers;
  pointers.reserve(infos.size());
  for (DAT_PROVIDER_INFO& info : infos) pointers.push_back(&info);
  DAT_COUNT count = -1;
  EXPECT_EQ(dat_registry_list_providers(16, &count, pointers.data()), DAT_SUCCESS);
  infos.resize(static_cast<size_t>(count));
  std::string names;
  for (const DAT_PROVIDER_INFO& info : infos) names += (names.empty() ? "" : " ") + std::string{info.ia_name};
  return names;
}

// An attempt to open an adapter, which is closed again on destruction.
struct Opened {
  explicit Opened(std::string name, DAT_UINT32 major = 2, DAT_UINT32 minor = 0,
                  DAT_BOOLEAN thread_safe = DAT_FALSE)
      : code{dat_ia_openv(name.data(), 8, &async_evd, &ia, major, minor, thread_safe)} {
    if (DAPPLE_FAILURE why{}; dapple_open_failure(&why) == DAT_SUCCESS) {
      failure = std::string{why.step} + ": " + why.reason;
    }
  }
  ~Opened() {
    if (code == DAT_SUCCESS) {
      EXPECT_EQ(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG), DAT_SUCCESS);
    }
  }
  Opened(const Opened&) = delete;
  Opened& operator=(const Opened&) = delete;

  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  DAT_RETURN code;
  std::string failure;
};

inline constexpr DAT_RETURN not_found = error(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED);

#define EXPECT_CONTAINS(text, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, text)

}  // namespace dapple::test
