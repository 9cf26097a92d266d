// Stand-ins for functions that an old rdma-core lacks, made from those that it has.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

namespace dapple::verbs::old_rdma_core {

ssize_t query_gid_table(ibv_context* context, ibv_gid_entry* entries, size_t capacity, uint32_t flags,
                        size_t entry_size);
int get_pkey_index(ibv_context* context, uint8_t port, __be16 key);
// Drops the optional flags, and refuses to number memory from anywhere but its address.
ibv_mr* reg_mr_iova2(ibv_pd* pd, void* address, size_t length, uint64_t iova, unsigned access);

// These only fail. rdma_core.h says whether they are there.
ibv_qp_ex* qp_to_qp_ex(ibv_qp* qp);
int establish(rdma_cm_id* id);
int init_qp_attr(rdma_cm_id* id, ibv_qp_attr* attributes, int* mask);

}  // namespace dapple::verbs::old_rdma_core
