#include "providers/shm/peer.h"

#include <sys/mman.h>
#include <sys/uio.h>

#include "base/log.h"

namespace dapple::shm {

bool can_read_from(pid_t process, uint64_t address, uint64_t expected) noexcept {
  uint64_t found = 0;
  const iovec local{&found, sizeof found};
  const iovec remote{at_address(address), sizeof found};
  return process_vm_readv(process, &local, 1, &remote, 1, 0) == sizeof found && found == expected;
}

Peer::Peer(pid_t process, const Fd& segment, const Identity& theirs, const Identity& ours)
    : mapping_{segment},
      process_{process},
      can_see_us_{ours.pid_namespace != 0 && theirs.pid_namespace == ours.pid_namespace},
      takes_remote_fences_{theirs.takes_remote_fences != 0},
      detour_{ours.allows_direct_copy == 0 || theirs.allows_direct_copy == 0
                  ? "staged copies, as DAPPLE_SHM_COPY asks"
              : !can_see_us_
                  ? "staged copies, as the peer is in another PID namespace"
                  : "staged copies, as the kernel denies direct ones (see ptrace_scope, seccomp)"} {
  if (mprotect(&mapping_.segment(), offsetof(AdapterSegment, boards), PROT_READ) != 0)
    throw_exhausted("mprotect");
  direct_ = can_see_us_ && ours.allows_direct_copy != 0 && theirs.allows_direct_copy != 0 &&
            can_read_from(process, theirs.id_address, theirs.id);
  log(Level::info, "process %d is reached by %s copies", process, direct_ ? "direct" : "staged");
}

void Peer::map_boards(const Fd& segment, const Greeting& greeting) {
  for (const BellAddress bell : {greeting.inbound, greeting.outbound})
    mapping_.map_board(segment, bell.board);
}

void Peer::direct_copy_denied() noexcept {
  if (direct_.exchange(false))
    log(Level::info, "process %d can no longer be reached by direct copies", process_);
}

}  // namespace dapple::shm
