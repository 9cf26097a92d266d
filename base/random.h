#pragma once

#include <cstddef>

namespace dapple {

// Up to 256 bytes from the kernel, fit for secrets. Throws a Failure.
void fill_randomly(void* bytes, size_t count);

}  // namespace dapple
