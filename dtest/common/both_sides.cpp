#include "dtest/common/both_sides.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>
#include <optional>

namespace dapple::tool {
namespace {

int reap(pid_t pid) {
  int status = 0;
  while (waitpid(pid, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

}  // namespace

Child::Child(const char* name, const std::function<int()>& body) {
  std::fflush(nullptr);
  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ < 0) throw_errno("fork");
  if (pid_ > 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  _exit(getppid() == parent ? run_tool(name, body) : 1);
}

Child::~Child() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  reap(pid_);
}

int Child::wait() {
  const int status = reap(std::exchange(pid_, 0));
  if (WIFSIGNALED(status)) throw Error{format("a child process was ended by signal %d", WTERMSIG(status))};
  return WEXITSTATUS(status);
}

int run_both_sides(const char* name, const Side& server, const Side& client) {
  auto ends = Channel::pair();
  std::optional<Channel> near{std::move(ends.first)};
  std::optional<Channel> far{std::move(ends.second)};
  Child child{name, [&] {
                near.reset();
                try {
                  return server(*far);
                } catch (const PeerGone&) {
                  return 1;  // The client says why.
                }
              }};
  far.reset();
  const int status = run_tool(name, [&] { return client(*near); });
  // The server's end closes only with its process, so this lets a server that failed first say why.
  near->hang_up(std::chrono::seconds{1});
  return status != 0 ? status : child.wait();
}

void pin_to_cpu(int cpu) {
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(static_cast<size_t>(cpu), &set);
  if (sched_setaffinity(0, sizeof set, &set) != 0) {
    const int error = errno;
    throw_errno(format("cannot run on CPU %d", cpu), error);
  }
}

std::vector<int> two_cpus() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) throw_errno("sched_getaffinity");
  std::vector<int> cpus;
  for (size_t cpu = 0; cpu < CPU_SETSIZE && cpus.size() < 2; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(static_cast<int>(cpu));
  }
  return cpus;
}

void raise_descriptor_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) throw_errno("getrlimit");
  limit.rlim_cur = limit.rlim_max;
  if (setrlimit(RLIMIT_NOFILE, &limit) != 0) throw_errno("setrlimit");
}

}  // namespace dapple::tool
