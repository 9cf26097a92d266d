// A real second process. The test program runs itself again in a named role, which unlike a bare fork is
// safe with threads and under sanitizers:
//
//   DAPPLE_ROLE(sender) {
//     Side side;
//     const Endpoint endpoint = connect_to(parent, side);
//     ...
//   }
//
//   TEST(Processes, Example) {
//     Peer peer{"sender"};
//     Side side;
//     const Endpoint endpoint = accept_from(peer, side);
//     ...
//     peer.expect_success();
//   }
#pragma once

#include <sys/types.h>

#include <string>
#include <type_traits>
#include <vector>

#include "test/support/side.h"

namespace dapple::test {

// One end of a socket between a test and its peer. Reading has a deadline.
class Channel {
 public:
  explicit Channel(int fd) : fd_{fd} {}

  template <typename T>
  void put(const T& value, Where where = {}) const {
    static_assert(std::is_trivially_copyable_v<T>);
    put_bytes(&value, sizeof value, where);
  }
  template <typename T>
  [[nodiscard]] T get(Where where = {}) const {
    T value{};
    get_bytes(&value, sizeof value, where);
    return value;
  }

  void notify(Where where = {}) const { put('!', where); }
  void await(Where where = {}) const { require(get<char>(where) == '!', "the processes are in step", where); }
  // Blocks, without a deadline and without any DAT call, until the other end is closed.
  void await_close() const;

  void put_bytes(const void* data, size_t size, Where where = {}) const;
  void get_bytes(void* data, size_t size, Where where = {}) const;

 protected:
  int fd_;
};

struct PeerOptions {
  std::vector<std::string> environment{};  // NAME=value, over the inherited variables.
  bool as_root = false;                    // Through sudo, unless this process is root's.
};

// Destruction kills the process if it has not been waited for.
class Peer : public Channel {
 public:
  explicit Peer(const char* role, const PeerOptions& options = {}, Where where = {});
  ~Peer();
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;

  [[nodiscard]] pid_t pid() const { return pid_; }

  // Closes the channel and returns exit_status_of the process.
  int wait(Where where = {});
  void expect_success(Where where = {});

  // These return once the process is dead, or all its threads have stopped.
  void kill();
  void stop(Where where = {}) const;
  void resume() const;

  // Whether PeerOptions::as_root can work here.
  static bool can_be_root();

 private:
  pid_t pid_ = 0;
};

// Waits for a child to end. Returns its exit status, or 128 plus the fatal signal.
int exit_status_of(pid_t child, Where where = {});

// The two halves of a connection between processes. Both take their ESTABLISHED event.
Endpoint accept_from(const Channel& other, const Side& side, const EndpointOptions& options = {},
                     Where where = {});
Endpoint connect_to(const Channel& other, const Side& side, const EndpointOptions& options = {},
                    Where where = {});

// A role exits with this status to say that the host cannot run it.
inline constexpr int skip_status = 77;

struct Role {
  Role(const char* name, void (*body)(const Channel& parent)) noexcept;

  // The exit status is 0 unless the body throws or a GoogleTest assertion fails.
  static int run(const std::string& name);

  const char* name;
  void (*body)(const Channel& parent);
  const Role* next;
};

inline constexpr const char* role_option = "--role";

#define DAPPLE_ROLE(name)                                      \
  void name##_role(const ::dapple::test::Channel& parent);     \
  const ::dapple::test::Role name##_entry{#name, name##_role}; \
  void name##_role([[maybe_unused]] const ::dapple::test::Channel& parent)

}  // namespace dapple::test
