#include "dtest/datinfo/generate.h"

#include <glob.h>

#include <cstdio>
#include <fstream>
#include <string>
#include <vector>

namespace dapple::datinfo {
namespace {

// The last component of each path that matches, in order.
std::vector<std::string> names_matching(const std::string& pattern) {
  glob_t found{};
  std::vector<std::string> names;
  if (glob(pattern.c_str(), 0, nullptr, &found) == 0) {
    for (size_t i = 0; i < found.gl_pathc; ++i) {
      const std::string path = found.gl_pathv[i];
      names.push_back(path.substr(path.rfind('/') + 1));
    }
  }
  globfree(&found);
  return names;
}

std::string first_line(const std::string& path) {
  std::string line;
  std::ifstream file{path};
  std::getline(file, line);
  return line;
}

// RoCE names the interface beside the port's first GID. For IPoIB and iWARP it is a child of the same
// device, whose dev_port counts from 0.
std::string interface_of(const std::string& device_folder, const std::string& port) {
  std::string interface = first_line(device_folder + "/ports/" + port + "/gid_attrs/ndevs/0");
  if (!interface.empty()) return interface;
  const std::string folder = device_folder + "/device/net/";
  for (const std::string& child : names_matching(folder + "*")) {
    if (first_line(folder + child + "/dev_port") == std::to_string(std::stoi(port) - 1)) return child;
  }
  return {};
}

struct Names {
  std::string adapter;
  const char* library;
};

void print_lines(bool in_use, const Names& newer, const Names& older, const std::string& instance_data) {
  const auto print = [&](const Names& names, const char* version) {
    std::printf("%s%s u%s nonthreadsafe default %s dapl.%s \"%s\" \"\"\n", in_use ? "" : "#",
                names.adapter.c_str(), version, names.library, version, instance_data.c_str());
  };
  print(newer, "2.0");
  print(older, "1.2");
}

// Uses stock's libraries and its pattern of names, so that the file serves stock too. Returns whether the
// port is active.
bool print_port(const std::string& device, const std::string& port) {
  const std::string folder = "/sys/class/infiniband/" + device;
  const bool active = first_line(folder + "/ports/" + port + "/state").ends_with("ACTIVE");
  std::printf("\n# %s port %s%s\n", device.c_str(), port.c_str(), active ? "" : " is not active.");
  if (const std::string interface = interface_of(folder, port); !interface.empty()) {
    print_lines(active, {"ofa-v2-" + interface, "libdaplofa.so.2"},
                {"OpenIB-" + interface, "libdaplcma.so.1"}, interface + " 0");
  }
  // iWARP connects through librdmacm alone.
  if (!first_line(folder + "/node_type").ends_with("RNIC")) {
    const std::string name = device + "-" + port;
    print_lines(active, {"ofa-v2-" + name, "libdaploscm.so.2"}, {"OpenIB-" + name, "libdaplscm.so.1"},
                device + " " + port);
  }
  return active;
}

void print_built_in(bool in_use, const std::string& name, const char* comment) {
  const std::string library = "lib" + name + ".so";
  std::printf("\n# %s\n", comment);
  print_lines(in_use, {name, library.c_str()}, {name, library.c_str()}, "");
}

}  // namespace

void print_generated_conf() {
  std::printf(
      "# Written by datinfo --generate. dat.conf(5) describes the fields.\n"
      "# Open MPI uses every line that opens, so leave in only those that all of a job's hosts share.\n");
  bool has_rdma = false;
  for (const std::string& device : names_matching("/sys/class/infiniband/*")) {
    for (const std::string& port : names_matching("/sys/class/infiniband/" + device + "/ports/*")) {
      has_rdma = print_port(device, port) || has_rdma;
    }
  }
  print_built_in(!has_rdma, "dapple",
                 "The best path to each peer that runs Dapple. Field 7 may name the interface.");
  print_built_in(false, "dapple-shm", "Shared memory, within this host.");
  print_built_in(false, "dapple-net", "TCP, for trusted networks. Field 7 may name the interface.");
}

}  // namespace dapple::datinfo
