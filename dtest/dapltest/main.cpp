// dapltest: a server, its three clients, and two tests that need no peer.
#include <cstdio>

#include "dtest/dapltest/command_line.h"
#include "dtest/dapltest/tests.h"

int main(int argc, char** argv) {
  using namespace dapple::tool;
  // Scripts wait for the server's lines.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  return run_tool("dapltest", [&] {
    if (const auto command = dapltest::parse_command(argc, argv)) {
      std::visit([&](const auto& test) { dapltest::run(test, command->settings); }, command->test);
    }
    return 0;
  });
}
