// libibverbs and librdmacm, loaded when an adapter opens. The other files call them by their usual names.
#pragma once

namespace dapple::verbs {

// Each comes before the first call of its library's functions, and throws a Failure if the library is
// unusable.
void load_libibverbs();
void load_librdmacm();

// Whether libibverbs has ibv_qp_to_qp_ex and the ibv_wr_* calls, which came with rdma-core 24.
bool has_extended_posts() noexcept;
// Whether librdmacm has rdma_init_qp_attr and rdma_establish, which came with rdma-core 23.
bool has_external_queue_pairs() noexcept;

}  // namespace dapple::verbs
