// Why the calling thread's latest open failed, kept for dapple_open_failure.
#pragma once

#include "base/failure.h"

namespace dapple::registry {

void remember_failure(const Failure& failure);
void forget_failure() noexcept;
const Failure* last_failure() noexcept;

}  // namespace dapple::registry
