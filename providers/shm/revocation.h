// Ending a peer's access to memory, without its help. test/models/revocation.pml checks this protocol.
//
// The accessor writes the range into an Access, takes it, fences, checks the key once more and then copies in
// a way that reads the range from there as it starts. The owner removes the key, fences, zeroes the range of
// any Access that is taken, and waits unless the accessor's thread is stopped or dead. A stopped thread is
// never inside a copy, and will find the range gone when it resumes.
#pragma once

#include <sys/types.h>

#include <cstdint>

#include "providers/shm/layout.h"

namespace dapple::shm {

// Call after removing the permission and fencing. On return the peer no longer touches that range.
void withdraw(Access& access, pid_t peer, uint64_t address, uint64_t length) noexcept;

}  // namespace dapple::shm
