// A network that a test may damage at will.
#pragma once

#include <gtest/gtest.h>

#include <string>

#include "test/support/environment.h"
#include "test/support/side.h"

namespace dapple::test {

// Moves the test into a new network namespace that has only loopback, and restores the variables it sets.
// Adapters and peers made afterwards are in that namespace.
class OwnNetwork : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  static void run(const std::string& command, Where where = {});
  // Applies an nftables rule to every packet that arrives.
  static void filter(const std::string& rule, Where where = {});
  static void stop_filtering(Where where = {});
  // What the counter of the first rule shows.
  static long filtered_packets(Where where = {});
};

// A plain TCP socket.
class RawSocket {
 public:
  // Each uses the qualifier as the port.
  static RawSocket connect(const Address& to, Where where = {});
  static RawSocket listen(const Address& at, Where where = {});
  static bool can_connect(const Address& to);

  RawSocket(RawSocket&& other) noexcept;
  RawSocket& operator=(RawSocket&&) = delete;
  ~RawSocket();

  [[nodiscard]] RawSocket accept(Where where = {}) const;
  // Leaves at once, as a packet of its own.
  void write(const std::string& bytes) const;
  // Whatever comes next; nothing once the other side has closed.
  [[nodiscard]] std::string read(size_t most = 4096, Where where = {}) const;
  [[nodiscard]] std::string read_exactly(size_t length, Where where = {}) const;
  void await_close(Where where = {}) const;

 private:
  explicit RawSocket(int fd) : fd_{fd} {}
  void await_input(Where where) const;

  int fd_;
};

}  // namespace dapple::test
