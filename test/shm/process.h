// Watching and restricting this process.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "test/support/environment.h"

namespace dapple::test {

// What /proc says each descriptor is.
std::map<int, std::string> descriptor_targets();
// The lines of /proc/self/maps that contain `words`.
std::vector<std::string> mappings_with(const std::string& words);

// From now on it fails in every thread.
void fail_system_call(uint32_t number, uint32_t error_number);
// Fails process_vm_readv and process_vm_writev, as a container's profile does.
void deny_direct_copies();

// Whether this thread enters the kernel in `body`. Nothing if the host cannot tell.
std::optional<bool> makes_system_call(const std::function<void()>& body);

}  // namespace dapple::test
