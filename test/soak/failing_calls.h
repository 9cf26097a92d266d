// Makes the system calls that need the kernel's memory or a descriptor fail under a Shortage, as it does
// allocations. A sanitizer needs these functions for itself, so under one they never fail.
#pragma once

#include <functional>

#include "test/support/checks.h"

namespace dapple::test::soak {

// Only for Dapple's own transports: how libibverbs and libfabric take failure is not under test.
void let_system_calls_fail();

// Makes a DAT call without this thread's shelter, and again for as long as a shortage refuses it.
DAT_RETURN insist(const std::function<DAT_RETURN()>& call);

}  // namespace dapple::test::soak
