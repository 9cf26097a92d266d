// The library prints nothing unless DAPPLE_LOG or one of stock's debug masks asks for it.
#pragma once

namespace dapple {

enum class Level { off, error, warning, info, debug };

// Whether lines of that level are written.
bool logs(Level level) noexcept;

// Writes one line, which begins with the time in UTC, the host and the process. Control characters become
// question marks. It does not allocate, keeps errno, and is not a cancellation point.
void log(Level level, const char* format, ...) noexcept __attribute__((format(printf, 2, 3)));

// Throws a Failure if DAPPLE_LOG holds something that is not a level.
void check_log_setting();

}  // namespace dapple
