#include "test/support/peer.h"

#include <gtest/gtest.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <iterator>
#include <sstream>
#include <utility>

namespace dapple::test {
namespace {

constinit const Role* first_role = nullptr;

// The command that runs a cross-compiled program. It is empty in a native build.
const std::vector<std::string> emulator{DAPPLE_EMULATOR};

std::string own_path() {
  std::array<char, PATH_MAX> path{};
  require(readlink("/proc/self/exe", path.data(), path.size() - 1) > 0, "the program can find itself");
  return path.data();
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_with(const std::vector<std::string>& changes) {
  std::vector<std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) variables.emplace_back(*entry);
  for (const std::string& change : changes) {
    const std::string prefix = change.substr(0, change.find('=') + 1);
    std::erase_if(variables, [&](const std::string& variable) { return variable.starts_with(prefix); });
    variables.push_back(change);
  }
  return variables;
}

// Returns 0 on failure. A new session keeps sudo from putting a terminal between the two processes.
pid_t spawn(std::vector<std::string> command, std::vector<std::string> environment, int input) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (input >= 0) posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  if (command[0] == "sudo") posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, command[0].c_str(), &actions, &attributes, pointers_to(command).data(),
                                 pointers_to(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error == 0 ? pid : 0;
}

}  // namespace

void Channel::put_bytes(const void* data, size_t size, Where where) const {
  for (size_t done = 0; done < size;) {
    const ssize_t count = ::send(fd_, static_cast<const char*>(data) + done, size - done, MSG_NOSIGNAL);
    if (count < 0 && errno == EINTR) continue;
    require(count > 0, "the other process is still there", where);
    done += static_cast<size_t>(count);
  }
}

void Channel::get_bytes(void* data, size_t size, Where where) const {
  for (size_t done = 0; done < size;) {
    pollfd watched{fd_, POLLIN, 0};
    const int ready = poll(&watched, 1, static_cast<int>(std::chrono::milliseconds{patience()}.count()));
    if (ready < 0 && errno == EINTR) continue;
    require(ready == 1, "the other process answers in time", where);
    const ssize_t count = ::read(fd_, static_cast<char*>(data) + done, size - done);
    require(count > 0, "the other process is still there", where);
    done += static_cast<size_t>(count);
  }
}

void Channel::await_close() const {
  char ignored = 0;
  while (TEMP_FAILURE_RETRY(::read(fd_, &ignored, 1)) > 0) {
  }
}

// The channel is the peer's standard input, the one descriptor that sudo passes on and that is free.
Peer::Peer(const char* role, const PeerOptions& options, Where where) : Channel{-1} {
  std::vector<std::string> environment = environment_with(options.environment);
  // Where the place has two hosts, the peer runs on the other.
  std::istringstream prefix{secure_getenv("CLIENT_ENV") != nullptr ? secure_getenv("CLIENT_ENV") : ""};
  std::vector<std::string> command{std::istream_iterator<std::string>{prefix}, {}};
  if (options.as_root && geteuid() != 0) {
    command = {"sudo", "-n", "env"};
    for (const std::string& variable : environment) {
      if (variable.starts_with("DA") || variable.starts_with("LD_LIBRARY_PATH=") ||
          variable.find("SAN_OPTIONS=") != std::string::npos) {
        command.push_back(variable);
      }
    }
  }
  command.insert(command.end(), emulator.begin(), emulator.end());
  command.insert(command.end(), {own_path(), role_option, role});

  std::array<int, 2> ends{};
  require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0, "a socket can be made",
          where);
  pid_ = spawn(std::move(command), std::move(environment), ends[1]);
  ::close(ends[1]);
  fd_ = ends[0];
  require(pid_ != 0, "the peer can be started", where);
}

Peer::~Peer() {
  ::close(fd_);
  kill();
}

int Peer::wait(Where where) {
  shutdown(fd_, SHUT_WR);
  const int status = exit_status_of(pid_, where);
  pid_ = 0;
  return status;
}

void Peer::expect_success(Where where) {
  const int status = wait(where);
  if (status != 0) fail("the peer ended with status " + std::to_string(status), where);
}

void Peer::kill() {
  if (pid_ == 0) return;
  ::kill(pid_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
  pid_ = 0;
}

void Peer::stop(Where where) const {
  require(pid_ != 0 && ::kill(pid_, SIGSTOP) == 0, "the peer is running", where);
  siginfo_t report{};
  TEMP_FAILURE_RETRY(waitid(P_PID, static_cast<id_t>(pid_), &report, WSTOPPED | WEXITED | WNOWAIT));
  require(report.si_code == CLD_STOPPED, "the peer stops rather than ends", where);
}

void Peer::resume() const {
  if (pid_ != 0) ::kill(pid_, SIGCONT);
}

bool Peer::can_be_root() {
  if (geteuid() == 0) return true;
  const pid_t pid = spawn({"sudo", "-n", "true"}, environment_with({}), -1);
  int status = 1;
  return pid != 0 && waitpid(pid, &status, 0) == pid && status == 0;
}

int exit_status_of(pid_t child, Where where) {
  int status = 0;
  eventually([&] { return waitpid(child, &status, WNOHANG) == child; }, where);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

Endpoint accept_from(const Channel& other, const Side& side, const EndpointOptions& options, Where where) {
  const Endpoint endpoint = side.endpoint(options, where);
  const Listener listener = side.listen(DAT_PSP_CONSUMER_FLAG, DAT_HANDLE_NULL, where);
  other.put(listener.address, where);
  ok(endpoint.accept(listener.next_request(where)), where);
  endpoint.expect(DAT_CONNECTION_EVENT_ESTABLISHED, where);
  ok(dat_psp_free(listener.handle), where);
  ok(dat_evd_free(listener.evd), where);
  return endpoint;
}

Endpoint connect_to(const Channel& other, const Side& side, const EndpointOptions& options, Where where) {
  const Endpoint endpoint = side.endpoint(options, where);
  ok(endpoint.connect(other.get<Address>(where)), where);
  endpoint.expect(DAT_CONNECTION_EVENT_ESTABLISHED, where);
  return endpoint;
}

Role::Role(const char* name, void (*body)(const Channel& parent)) noexcept
    : name{name}, body{body}, next{std::exchange(first_role, this)} {}

int Role::run(const std::string& name) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    const Role* role = first_role;
    while (role != nullptr && name != role->name) role = role->next;
    if (role == nullptr) fail("no such role");
    role->body(Channel{STDIN_FILENO});
  } catch (const std::exception& error) {
    ADD_FAILURE() << "In the role " << name << ": " << error.what();
  }
  return testing::UnitTest::GetInstance()->ad_hoc_test_result().Failed() ? 1 : 0;
}

}  // namespace dapple::test
