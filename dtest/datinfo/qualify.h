// datinfo --qualify: tries all that an adapter advertises, and what drivers are known to get wrong.
#pragma once

#include <optional>
#include <string>

namespace dapple::datinfo {

// Each returns the exit status. Without a host, the other side is a child process.
int qualify(const std::string& adapter, const std::optional<std::string>& host);
// Is the other side for one caller.
int serve_qualification(const std::string& adapter);

}  // namespace dapple::datinfo
