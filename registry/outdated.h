// A dat.conf often outlives the adapters and the installation that it was written for.
#pragma once

#include "registry/conf.h"

namespace dapple::registry {

// If the line gives a path to one of stock's providers and nothing is there, Dapple serves it.
void repair_lost_path(Line& line);

// Whether every listed line names an RDMA device or an interface that this host lacks, while it has an
// active RDMA port. Loads no library.
bool misses_every_device(const Conf& conf);

}  // namespace dapple::registry
