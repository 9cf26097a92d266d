// One adapter, connected to itself.
#pragma once

#include "test/support/side.h"

namespace dapple::test {

struct Loop {
  explicit Loop(const char* name, const EndpointOptions& options = {})
      : side{name}, client{side.endpoint(options)}, server{side.endpoint(options)} {
    connect(client, side, server);
  }
  void deliver() { expect_delivery(side, client, side, server); }

  Side side;
  Endpoint client;
  Endpoint server;
};

}  // namespace dapple::test
