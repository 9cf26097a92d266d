#pragma once

namespace dapple::datinfo {

// Prints a dat.conf for the RDMA ports that the kernel shows, or for shared memory if none is active.
void print_generated_conf();

}  // namespace dapple::datinfo
