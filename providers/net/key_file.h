// The file that holds the user's key. Both functions throw a Failure at Step::file.
#pragma once

#include <string>

namespace dapple::net {

std::string key_file_path();

// Returns its text, without a byte-order mark or the white space around it. A missing file is made with the
// text that `invent` gives. Of many processes that do so at once, on NFS too, exactly one wins.
std::string read_key_file(const std::string& path, std::string (*invent)());

}  // namespace dapple::net
