// Files that exist only in memory, for sharing with other processes of the same user.
#pragma once

#include <cstddef>

#include "base/fd.h"

namespace dapple {

// Sparse, and sealed at that size. Linux before 3.17 has neither memfds nor seals, so there it is a nameless
// file in /dev/shm. Throws a Failure.
Fd fixed_size_file(const char* label, size_t size);

// Whether the file is as safe from shrinking as this process could have made it.
bool has_fixed_size(const Fd& file) noexcept;

}  // namespace dapple
