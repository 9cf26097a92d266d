// Runs the tests, or one role for a test in another process.
#include <gtest/gtest.h>
#include <unistd.h>

#include <string_view>

#include "test/support/peer.h"

namespace dapple::test {
namespace {

// A call that hangs cannot be unwound, so SIGALRM ends the program. The last test named is the culprit.
class Watchdog : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& /*test*/) override {
    alarm(static_cast<unsigned>(time_limit().count()));
  }
  void OnTestEnd(const testing::TestInfo& /*test*/) override { alarm(0); }
};

// The suite of this name holds promises that only dapple-shm makes.
void leave_out_other_providers_tests() {
  if (std::string_view{adapter_name()} == "dapple-shm") return;
  std::string filter = GTEST_FLAG_GET(filter);
  filter += filter.find('-') == std::string::npos ? "-" : ":";
  GTEST_FLAG_SET(filter, filter + "SharedMemoryOnly.*");
}

}  // namespace
}  // namespace dapple::test

int main(int argc, char** argv) {
  using namespace dapple::test;
  testing::InitGoogleTest(&argc, argv);
  if (argc == 3 && std::string_view{argv[1]} == role_option) return Role::run(argv[2]);
  leave_out_other_providers_tests();
  testing::UnitTest::GetInstance()->listeners().Append(new Watchdog);
  return RUN_ALL_TESTS();
}
