// A staged copy is the target's own, so revoking access has to wait for a thread of the same process.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "test/shm/process.h"
#include "test/support/side.h"
#include "test/support/thread.h"

namespace dapple::test {
namespace {

// Holds the first thread that touches an untouched page, until it is destroyed.
class Snare {
 public:
  explicit Snare(const Buffer& page)
      : faults_{static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY))} {
    uffdio_api version{.api = UFFD_API, .features = 0, .ioctls = 0};
    uffdio_register range{.range = {reinterpret_cast<uintptr_t>(page.data), page.size},
                          .mode = UFFDIO_REGISTER_MODE_MISSING,
                          .ioctls = 0};
    is_set_ = faults_ && ioctl(faults_.get(), UFFDIO_API, &version) == 0 &&
              ioctl(faults_.get(), UFFDIO_REGISTER, &range) == 0;
  }

  [[nodiscard]] bool is_set() const { return is_set_; }
  void await_catch() const {
    uffd_msg fault{};
    eventually([&] { return read(faults_.get(), &fault, sizeof fault) == sizeof fault; });
  }

 private:
  Fd faults_;
  bool is_set_ = false;
};

TEST(StagedCopy, HoldsUpAnUnbindUntilItHasLanded) {
  const auto page = static_cast<size_t>(getpagesize());
  const ScopedVariable path{"DAPPLE_SHM_COPY", "staged"};
  Pair pair;
  const Buffer target = pair.server_side.buffer(4 * page);
  DAT_RMR_HANDLE rmr = pair.server_side.rmr();
  const DAT_RMR_TRIPLET window = pair.server.bind(rmr, target, remote_rights, 1);
  pair.server.expect_request(1);
  // The adapter's thread holds its mutex while it copies, so the unbind is posted now, behind a send.
  Side third_side;
  const Endpoint third = third_side.endpoint();
  const Endpoint binder = pair.server_side.endpoint();
  connect(third, pair.server_side, binder);
  ok(binder.send(Buffer{}, 1, DAT_COMPLETION_SUPPRESS_FLAG));
  binder.bind(rmr, target.first(0), remote_rights, 2);

  std::optional<Snare> snare{std::in_place, target.slot(1, page)};
  if (!snare->is_set()) GTEST_SKIP() << "this host forbids userfaultfd";
  ok(pair.client.write(pair.client_side.filled(target.size, 1), window, 1));
  snare->await_catch();
  ok(third.receive(Buffer{}, 1));
  Thread owner{[&] { binder.expect_request(2); }};
  owner.wait_until_asleep();
  snare.reset();
  owner.join();
  EXPECT_NE(target.byte(page), 0);
}

}  // namespace
}  // namespace dapple::test
