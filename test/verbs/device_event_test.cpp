// The loss of the port and of the device. The last test leaves the guest without one.
#include <gtest/gtest.h>

#include <array>

#include "test/verbs/environment.h"
#include "test/verbs/loop.h"

namespace dapple::test {
namespace {

void configure(const char* command, Where where = {}) {
  require(std::system(command) == 0, command, where);  // NOLINT(bugprone-command-processor)
}

DAT_ASYNCH_ERROR_EVENT_DATA next_adapter_error(const Side& side) {
  while (true) {
    const DAT_EVENT event = next_event(side.async);
    if (event.event_number == DAT_ASYNC_ERROR_IA_CATASTROPHIC)
      return event.event_data.asynch_error_event_data;
  }
}

TEST(DeviceEvents, EveryOpenAdapterHearsThatThePortWentDown) {
  const std::array<Side, 3> sides{Side{cma}, Side{cma}, Side{scm}};
  configure("ip link set rdma0 down");
  for (const Side& side : sides) {
    const DAT_ASYNCH_ERROR_EVENT_DATA event = next_adapter_error(side);
    EXPECT_EQ(event.dat_handle, side.ia);
    EXPECT_EQ(event.reason, DAT_IA_OTHER_ERROR);
  }
  EXPECT_EQ(failure_of(cma), "port: the interface rdma0 is down");
  EXPECT_EQ(failure_of(scm), "port: port 1 of rxe0 is down");
  configure("ip link set rdma0 up");
  eventually([] { return failure_of(cma) == "it opened"; });
  Loop{cma}.deliver();
}

TEST(DeviceEvents, RemovalBreaksEveryConnection) {
  Loop loop{cma};
  ok(loop.server.receive(Buffer{}, 1));
  // Soft-RoCE's removal ends only when every process has let go of the device, and librdmacm never does.
  configure("rdma link delete rxe0 >/dev/null 2>&1 &");
  EXPECT_EQ(next_adapter_error(loop.side).reason, DAT_IA_CATASTROPHIC_ERROR);
  loop.client.expect_end();
  loop.server.expect_end();
  loop.server.expect_failed_receive(1);
  ok(loop.side.close());
}

}  // namespace
}  // namespace dapple::test
