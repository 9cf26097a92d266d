#pragma once

#include <optional>

#include "dtest/dapltest/command.h"

namespace dapple::tool::dapltest {

// Returns nothing after printing the help or the version. Throws UsageError.
std::optional<Command> parse_command(int argc, char** argv);

}  // namespace dapple::tool::dapltest
