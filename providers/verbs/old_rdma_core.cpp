#include "providers/verbs/old_rdma_core.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <string>

#include "base/fd.h"

namespace dapple::verbs::old_rdma_core {
namespace {

// A kernel that does not show the type has only the first version of RoCE.
ibv_gid_type roce_version(const ibv_context& context, int port, int index) {
  const std::string path = std::string{context.device->ibdev_path} + "/ports/" + std::to_string(port) +
                           "/gid_attrs/types/" + std::to_string(index);
  const Fd file{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  std::array<char, 16> text{};
  const bool is_second = read(file.get(), text.data(), text.size() - 1) > 0 &&
                         std::string_view{text.data()}.starts_with("RoCE v2");
  return is_second ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_ROCE_V1;
}

}  // namespace

ssize_t query_gid_table(ibv_context* context, ibv_gid_entry* entries, size_t capacity, uint32_t /*flags*/,
                        size_t /*entry_size*/) {
  ibv_device_attr device{};
  if (const int cause = ibv_query_device(context, &device)) return -cause;
  size_t count = 0;
  for (int number = 1; number <= device.phys_port_cnt; ++number) {
    const auto port = static_cast<uint8_t>(number);
    ibv_port_attr state{};
    if (const int cause = ibv_query_port(context, port, &state)) return -cause;
    for (int index = 0; index < state.gid_tbl_len && count < capacity; ++index) {
      ibv_gid gid{};
      if (ibv_query_gid(context, port, index, &gid) != 0 || gid.global.interface_id == 0) continue;
      const bool is_roce = state.link_layer == IBV_LINK_LAYER_ETHERNET;
      entries[count++] = {gid, static_cast<uint32_t>(index), port,
                          is_roce ? roce_version(*context, port, index) : IBV_GID_TYPE_IB, 0};
    }
  }
  return static_cast<ssize_t>(count);
}

int get_pkey_index(ibv_context* context, uint8_t port, __be16 key) {
  __be16 entry = 0;
  for (int index = 0; ibv_query_pkey(context, port, index, &entry) == 0; ++index) {
    if (entry == key) return index;
  }
  return -1;
}

ibv_mr* reg_mr_iova2(ibv_pd* pd, void* address, size_t length, uint64_t iova, unsigned access) {
  if (iova != reinterpret_cast<uintptr_t>(address)) {
    errno = EOPNOTSUPP;
    return nullptr;
  }
  // The parentheses avoid the macro, which would call ibv_reg_mr_iova2.
  return (ibv_reg_mr)(pd, address, length, static_cast<int>(access & ~unsigned{IBV_ACCESS_OPTIONAL_RANGE}));
}

ibv_qp_ex* qp_to_qp_ex(ibv_qp* /*qp*/) { return nullptr; }

int establish(rdma_cm_id* /*id*/) {
  errno = ENOSYS;
  return -1;
}

int init_qp_attr(rdma_cm_id* id, ibv_qp_attr* /*attributes*/, int* /*mask*/) { return establish(id); }

}  // namespace dapple::verbs::old_rdma_core
