// Runs a command with the system calls of an older or a more restricted host.
//
//   as-on linux-3.10|docker|gvisor COMMAND [ARGUMENT...]
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <string_view>
#include <vector>

namespace {

// Holds if the low word at that place in seccomp_data is in the range.
struct Condition {
  uint32_t place;
  uint32_t lowest;
  uint32_t highest;
};

Condition call(uint32_t lowest, uint32_t highest) { return {offsetof(seccomp_data, nr), lowest, highest}; }
Condition call(uint32_t number) { return call(number, number); }
Condition argument(uint32_t index, uint32_t lowest, uint32_t highest) {
  return {static_cast<uint32_t>(offsetof(seccomp_data, args) + index * sizeof(uint64_t)), lowest, highest};
}
Condition argument(uint32_t index, uint32_t value) { return argument(index, value, value); }
Condition argument_above(uint32_t index, uint32_t value) { return argument(index, value + 1, UINT32_MAX); }

class Filter {
 public:
  void fail(uint32_t error_number, const std::vector<Condition>& conditions) {
    auto left = static_cast<uint8_t>(3 * conditions.size());  // Of this rule, after the current step.
    for (const Condition& condition : conditions) {
      steps_.push_back(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, condition.place));
      --left;
      steps_.push_back(BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, condition.lowest, 0, left));
      --left;
      steps_.push_back(BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, condition.highest, left, 0));
      --left;
    }
    steps_.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error_number));
  }

  bool install() {
    steps_.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
    const sock_fprog program{static_cast<uint16_t>(steps_.size()), steps_.data()};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
  }

 private:
  std::vector<sock_filter> steps_;
};

// Each bound is the last of its kind that Linux 3.10 had.
void linux_3_10(Filter& filter) {
  filter.fail(ENOSYS, {call(SYS_finit_module + 1, UINT32_MAX)});
  filter.fail(EINVAL, {call(SYS_madvise), argument(2, MADV_FREE)});
  filter.fail(EINVAL, {call(SYS_madvise), argument_above(2, MADV_DODUMP)});
  filter.fail(EINVAL, {call(SYS_fcntl), argument(1, F_OFD_GETLK, F_OFD_SETLKW)});
  filter.fail(EINVAL, {call(SYS_fcntl), argument_above(1, F_GETPIPE_SZ)});
  filter.fail(EINVAL, {call(SYS_prctl), argument(0, PR_GET_TID_ADDRESS + 1, PR_SET_PTRACER - 1)});
  constexpr uint32_t tcp_timestamp = 24;
  for (const uint32_t number : {uint32_t{SYS_setsockopt}, uint32_t{SYS_getsockopt}}) {
    filter.fail(ENOPROTOOPT, {call(number), argument(1, SOL_SOCKET), argument_above(2, SO_SELECT_ERR_QUEUE)});
    filter.fail(ENOPROTOOPT, {call(number), argument(1, IPPROTO_TCP), argument_above(2, tcp_timestamp)});
    filter.fail(ENOPROTOOPT,
                {call(number), argument(1, IPPROTO_IP), argument(2, IP_NODEFRAG + 1, IP_MULTICAST_IF - 1)});
  }
}

// All that any release's default profile has refused, and that a library of this kind might call. The oldest
// refuse whatever they do not know, and with EPERM. clone3 is spared, since glibc itself could not then start
// a thread.
void docker(Filter& filter) {
  for (const int number :
       {SYS_process_vm_readv, SYS_process_vm_writev, SYS_ptrace, SYS_kcmp, SYS_mbind, SYS_get_mempolicy,
        SYS_set_mempolicy, SYS_move_pages, SYS_perf_event_open, SYS_userfaultfd, SYS_add_key, SYS_keyctl,
        SYS_request_key, SYS_setns, SYS_unshare}) {
    filter.fail(EPERM, {call(static_cast<uint32_t>(number))});
  }
  filter.fail(ENOSYS, {call(SYS_clone3)});
  filter.fail(EPERM, {call(SYS_membarrier, UINT32_MAX)});
}

void gvisor(Filter& filter) {
  filter.fail(ENOSYS, {call(SYS_madvise), argument(2, MADV_REMOVE)});
  filter.fail(EOPNOTSUPP, {call(SYS_fallocate), argument_above(1, 0)});
  filter.fail(EINVAL, {call(SYS_madvise), argument_above(2, MADV_DODUMP)});
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view host = argc > 2 ? argv[1] : "";
  Filter filter;
  if (host == "linux-3.10") {
    linux_3_10(filter);
  } else if (host == "docker") {
    docker(filter);
  } else if (host == "gvisor") {
    gvisor(filter);
  } else {
    std::fputs("usage: as-on linux-3.10|docker|gvisor COMMAND [ARGUMENT...]\n", stderr);
    return 2;
  }
  if (!filter.install()) {
    std::perror("skipped: needs seccomp");
    return 77;
  }
  execvp(argv[2], &argv[2]);
  std::perror(argv[2]);
  return 1;
}
