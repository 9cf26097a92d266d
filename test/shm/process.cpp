#include "test/shm/process.h"

#include <dirent.h>
#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <fstream>

#include "test/support/checks.h"

namespace dapple::test {

std::map<int, std::string> descriptor_targets() {
  DIR* folder = opendir("/proc/self/fd");
  require(folder != nullptr, "/proc is mounted");
  std::map<int, std::string> targets;
  while (const dirent* entry = readdir(folder)) {
    std::array<char, 256> target{};
    if (readlinkat(dirfd(folder), entry->d_name, target.data(), target.size() - 1) > 0) {
      targets[std::stoi(entry->d_name)] = target.data();
    }
  }
  targets.erase(dirfd(folder));
  closedir(folder);
  return targets;
}

std::vector<std::string> mappings_with(const std::string& words) {
  std::vector<std::string> found;
  std::ifstream maps{"/proc/self/maps"};
  for (std::string line; std::getline(maps, line);) {
    if (line.find(words) != std::string::npos) found.push_back(line);
  }
  return found;
}

void fail_system_call(uint32_t number, uint32_t error_number) {
  std::array<sock_filter, 4> steps{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error_number),
  }};
  const sock_fprog program{steps.size(), steps.data()};
  require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
              syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) == 0,
          "a seccomp filter can be installed");
}

void deny_direct_copies() {
  fail_system_call(SYS_process_vm_readv, EPERM);
  fail_system_call(SYS_process_vm_writev, EPERM);
}

// The kernel turns the first call into a signal. The handler lets calls through, and has that one repeated.
std::optional<bool> makes_system_call([[maybe_unused]] const std::function<void()>& body) {
#if defined(__x86_64__)
  static volatile char selector = SYSCALL_DISPATCH_FILTER_ALLOW;
  struct sigaction action {};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int, siginfo_t*, void* context) {
    constexpr int instruction_length = 2;
    selector = SYSCALL_DISPATCH_FILTER_ALLOW;
    static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP] -= instruction_length;
  };
  sigaction(SIGSYS, &action, nullptr);
  if (prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 0, &selector) != 0) return std::nullopt;
  selector = SYSCALL_DISPATCH_FILTER_BLOCK;
  body();
  const bool made = selector == SYSCALL_DISPATCH_FILTER_ALLOW;
  selector = SYSCALL_DISPATCH_FILTER_ALLOW;
  prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF, 0, 0, 0);
  return made;
#else
  return std::nullopt;
#endif
}

}  // namespace dapple::test
