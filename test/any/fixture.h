#pragma once

#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "test/net/network.h"

namespace dapple::test {

// A network, a home directory and a log of the test's own.
class OwnHome : public OwnNetwork {
 protected:
  ~OwnHome() override { std::filesystem::remove_all(home); }

  static std::string make_folder() {
    std::string path = testing::TempDir() + "dapple-home-XXXXXX";
    require(mkdtemp(path.data()) != nullptr, "a temporary folder can be made");
    return path;
  }
  static std::string text_of(const std::string& path) {
    std::ostringstream text;
    text << std::ifstream{path}.rdbuf();
    return text.str();
  }
  [[nodiscard]] std::string key_file(const std::string& name, const std::string& text,
                                     mode_t mode = 0600) const {
    std::string path = home + "/" + name;
    std::ofstream{path} << text;
    chmod(path.c_str(), mode);
    return path;
  }

  const std::string home = make_folder();
  const std::string default_key = home + "/.config/dapple/key";
  const ScopedVariable home_variable{"HOME", home.c_str()};
  const ScopedVariable folder_variable{"XDG_CONFIG_HOME", ""};
  const ScopedVariable key_variable{"DAPPLE_KEY_FILE", ""};
  const ScopedVariable remote_variable{"DAPPLE_REMOTE", ""};
  const ScopedVariable peers_variable{"DAPPLE_TEST_PEERS", "remote"};
  const CapturedLog log;
};

// Opens an adapter with one variable set. Open adapters do not read it again.
inline std::unique_ptr<Side> open_with(const char* variable, const std::string& value,
                                       const char* adapter = "dapple") {
  const ScopedVariable setting{variable, value.c_str()};
  return std::make_unique<Side>(adapter);
}

inline DAT_RETURN try_to_open(const char* adapter) {
  DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  const DAT_RETURN code = dat_ia_open(const_cast<char*>(adapter), 8, &async, &ia);
  if (code == DAT_SUCCESS) ok(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
  return code;
}

inline void expect_reachable(Side& from, Side& to, Where where = {}) {
  const Endpoint client = from.endpoint();
  const Endpoint server = to.endpoint();
  connect(client, to, server, where);
  expect_delivery(from, client, to, server, where);
}

// The connection request never reaches the consumer.
inline void expect_turned_away(const Side& from, const Side& to, Where where = {}) {
  const Listener listener = to.listen();
  const Endpoint client = from.endpoint();
  ok(client.connect(listener.address), where);
  client.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED, where);
  expect_empty(listener.evd, where);
}

}  // namespace dapple::test
