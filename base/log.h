// The library prints nothing unless DAPPLE_LOG or one of stock's debug masks asks for it.
#pragma once

#include "base/export.h"

namespace dapple {

enum class Level { off, error, warning, info, debug };

// Writes one line. It does not allocate, keeps errno, and is not a cancellation point.
DAPPLE_EXPORT void log(Level level, const char* format, ...) noexcept __attribute__((format(printf, 2, 3)));

// Throws a Failure if DAPPLE_LOG holds something that is not a level.
DAPPLE_EXPORT void check_log_setting();

}  // namespace dapple
