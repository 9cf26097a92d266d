// dapltest's tests. Each prints the original tool's result lines, and throws if it fails.
#pragma once

#include <memory>

#include "dtest/dapltest/command.h"
#include "dtest/dapltest/link.h"

namespace dapple::tool::dapltest {

// The server's half of a test. It listens from its construction on.
class ServedTest {
 public:
  virtual ~ServedTest() = default;
  virtual void run() = 0;
};

std::unique_ptr<ServedTest> prepare(const Transaction& test, const Adapter& adapter, uint32_t first_port,
                                    bool peer_is_stock);
std::unique_ptr<ServedTest> prepare(const Performance& test, const Adapter& adapter, uint32_t port);

// The client's halves.
void run(const Transaction& test, const Adapter& adapter, const Server& server, const Reply& reply);
void run(const Performance& test, const Adapter& adapter, const Server& server, const Reply& reply);

// What a command line starts.
void run(const Serve& test, const Settings& settings);
void run(const Request& test, const Settings& settings);
void run(const Limits& test, const Settings& settings);
void run(const Features& test, const Settings& settings);

// For -d.
void print_adapter(const Adapter& adapter);
void print_request(const Request& request);

}  // namespace dapple::tool::dapltest
