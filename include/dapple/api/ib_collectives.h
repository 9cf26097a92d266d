/* The offloaded collectives of <dat2/dat_ib_extensions.h>. Dapple's adapters do not offer them; a provider
 * that does lists the attributes below. */
#ifndef DAPPLE_API_IB_COLLECTIVES_H
#define DAPPLE_API_IB_COLLECTIVES_H

#include <dat2/dat_ib_extensions.h>

#define DAT_IB_COLL_ALLGATHER "DAT_COLL_ALLGATHER"
#define DAT_IB_COLL_ALLGATHERV "DAT_COLL_ALLGATHERV"
#define DAT_IB_COLL_ALLREDUCE "DAT_COLL_ALLREDUCE"
#define DAT_IB_COLL_ALLTOALL "DAT_COLL_ALLTOALL"
#define DAT_IB_COLL_ALLTOALLV "DAT_COLL_ALLTOALLV"
#define DAT_IB_COLL_BARRIER "DAT_COLL_BARRIER"
#define DAT_IB_COLL_BROADCAST "DAT_COLL_BROADCAST"
#define DAT_IB_COLL_GATHER "DAT_COLL_GATHER"
#define DAT_IB_COLL_GATHERV "DAT_COLL_GATHERV"
#define DAT_IB_COLL_READ_CLOCK "DAT_COLL_READ_CLOCK"
#define DAT_IB_COLL_REDUCE "DAT_COLL_REDUCE"
#define DAT_IB_COLL_REDUCE_SCATTER "DAT_COLL_REDUCE_SCATTER"
#define DAT_IB_COLL_SCAN "DAT_COLL_SCAN"
#define DAT_IB_COLL_SCATTER "DAT_COLL_SCATTER"
#define DAT_IB_COLL_SCATTERV "DAT_COLL_SCATTERV"
#define DAT_IB_COLL_SET_CLOCK "DAT_COLL_SET_CLOCK"

typedef DAT_HANDLE DAT_IB_COLLECTIVE_HANDLE;
typedef void* DAT_IB_COLLECTIVE_MEMBER;
typedef unsigned int DAT_IB_COLLECTIVE_RANK;
typedef unsigned int DAT_IB_COLLECTIVE_ID;

/* How a group's ranks are spread over hosts. */
typedef struct dat_ib_collective_group {
  int local_size;
  int local_rank;
  int* local_ranks;
  int external_size;
  int external_rank;
  int* external_ranks;
  int* intranode_table;
  int* internode_table;
  int is_comm_world;
} DAT_IB_COLLECTIVE_GROUP;

typedef enum dat_ib_collective_data_type {
  DAT_IB_COLLECTIVE_TYPE_INT8,
  DAT_IB_COLLECTIVE_TYPE_UINT8,
  DAT_IB_COLLECTIVE_TYPE_INT16,
  DAT_IB_COLLECTIVE_TYPE_UINT16,
  DAT_IB_COLLECTIVE_TYPE_INT32,
  DAT_IB_COLLECTIVE_TYPE_UINT32,
  DAT_IB_COLLECTIVE_TYPE_INT64,
  DAT_IB_COLLECTIVE_TYPE_UINT64,
  DAT_IB_COLLECTIVE_TYPE_FLOAT,
  DAT_IB_COLLECTIVE_TYPE_DOUBLE,
  DAT_IB_COLLECTIVE_TYPE_LONG_DOUBLE,
  DAT_IB_COLLECTIVE_TYPE_SHORT_INT,
  DAT_IB_COLLECTIVE_TYPE_2INT,
  DAT_IB_COLLECTIVE_TYPE_FLOAT_INT,
  DAT_IB_COLLECTIVE_TYPE_LONG_INT,
  DAT_IB_COLLECTIVE_TYPE_DOUBLE_INT
} DAT_IB_COLLECTIVE_DATA_TYPE;

typedef enum dat_ib_collective_reduce_data_op {
  DAT_IB_COLLECTIVE_REDUCE_OP_MAX,
  DAT_IB_COLLECTIVE_REDUCE_OP_MIN,
  DAT_IB_COLLECTIVE_REDUCE_OP_SUM,
  DAT_IB_COLLECTIVE_REDUCE_OP_PROD,
  DAT_IB_COLLECTIVE_REDUCE_OP_LAND,
  DAT_IB_COLLECTIVE_REDUCE_OP_BAND,
  DAT_IB_COLLECTIVE_REDUCE_OP_LOR,
  DAT_IB_COLLECTIVE_REDUCE_OP_BOR,
  DAT_IB_COLLECTIVE_REDUCE_OP_LXOR,
  DAT_IB_COLLECTIVE_REDUCE_OP_BXOR,
  DAT_IB_COLLECTIVE_REDUCE_OP_MAXLOC,
  DAT_IB_COLLECTIVE_REDUCE_OP_MINLOC
} DAT_IB_COLLECTIVE_REDUCE_DATA_OP;

#define dat_ib_collective_create_member(ia, progress, member_out, size_out)                 \
  dat_extension_op((DAT_HANDLE)(ia), DAT_IB_COLLECTIVE_CREATE_MEMBER_OP, (void*)(progress), \
                   (DAT_IB_COLLECTIVE_MEMBER*)(member_out), (DAT_UINT32*)(size_out))
#define dat_ib_collective_free_member(ia, member) \
  dat_extension_op((DAT_HANDLE)(ia), DAT_IB_COLLECTIVE_FREE_MEMBER_OP, (DAT_IB_COLLECTIVE_MEMBER)(member))
#define dat_ib_collective_create_group(members, size, rank, id, layout, evd, pz, context)                   \
  dat_extension_op((DAT_HANDLE)(evd), DAT_IB_COLLECTIVE_CREATE_GROUP_OP,                                    \
                   (DAT_IB_COLLECTIVE_MEMBER*)(members), (DAT_COUNT)(size), (DAT_IB_COLLECTIVE_RANK)(rank), \
                   (DAT_IB_COLLECTIVE_ID)(id), (DAT_IB_COLLECTIVE_GROUP*)(layout), (DAT_PZ_HANDLE)(pz),     \
                   (DAT_CONTEXT)(context))
#define dat_ib_collective_free_group(group) \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_FREE_GROUP_OP)
#define dat_ib_collective_set_clock(group, time, context)                                   \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_SET_CLOCK_OP, (DAT_UINT64)(time), \
                   (DAT_CONTEXT)(context))
#define dat_ib_collective_read_clock(group, time_out) \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_READ_CLOCK_OP, (DAT_UINT64*)(time_out))
#define dat_ib_collective_barrier(group, context, flags)                                      \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_BARRIER_OP, (DAT_CONTEXT)(context), \
                   (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_collective_broadcast(group, buffer, size, root, context, flags)                \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_BROADCAST_OP, (DAT_PVOID)(buffer),  \
                   (DAT_COUNT)(size), (DAT_IB_COLLECTIVE_RANK)(root), (DAT_CONTEXT)(context), \
                   (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_collective_scatter(group, in, in_size, out, out_size, root, context, flags)                   \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_SCATTER_OP, (DAT_PVOID)(in), (DAT_COUNT)(in_size), \
                   (DAT_PVOID)(out), (DAT_COUNT)(out_size), (DAT_IB_COLLECTIVE_RANK)(root),                  \
                   (DAT_CONTEXT)(context), (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_collective_scatterv(group, in, in_sizes, in_offsets, out, out_size, root, context, flags) \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_SCATTERV_OP, (DAT_PVOID)(in),                  \
                   (DAT_COUNT*)(in_sizes), (DAT_COUNT*)(in_offsets), (DAT_PVOID)(out),                   \
                   (DAT_COUNT)(out_size), (DAT_IB_COLLECTIVE_RANK)(root), (DAT_CONTEXT)(context),        \
                   (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_collective_gather(group, in, in_size, out, out_size, root, context, flags)                   \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_GATHER_OP, (DAT_PVOID)(in), (DAT_COUNT)(in_size), \
                   (DAT_PVOID)(out), (DAT_COUNT)(out_size), (DAT_IB_COLLECTIVE_RANK)(root),                 \
                   (DAT_CONTEXT)(context), (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_collective_gatherv(group, in, in_size, out, out_sizes, out_offsets, root, context, flags)     \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_GATHERV_OP, (DAT_PVOID)(in), (DAT_COUNT)(in_size), \
                   (DAT_PVOID)(out), (DAT_COUNT*)(out_sizes), (DAT_COUNT*)(out_offsets),                     \
                   (DAT_IB_COLLECTIVE_RANK)(root), (DAT_CONTEXT)(context), (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_collective_allgather(group, in, in_size, out, out_size, context, flags)                    \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_ALLGATHER_OP, (DAT_PVOID)(in),                  \
                   (DAT_COUNT)(in_size), (DAT_PVOID)(out), (DAT_COUNT)(out_size), (DAT_CONTEXT)(context), \
                   (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_collective_allgatherv(group, in, in_size, out, out_sizes, out_offsets, context, flags) \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_ALLGATHERV_OP, (DAT_PVOID)(in),             \
                   (DAT_COUNT)(in_size), (DAT_PVOID)(out), (DAT_COUNT*)(out_sizes),                   \
                   (DAT_COUNT*)(out_offsets), (DAT_CONTEXT)(context), (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_collective_alltoall(group, in, in_size, out, out_size, context, flags)                     \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_ALLTOALL_OP, (DAT_PVOID)(in),                   \
                   (DAT_COUNT)(in_size), (DAT_PVOID)(out), (DAT_COUNT)(out_size), (DAT_CONTEXT)(context), \
                   (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_collective_alltoallv(group, in, in_sizes, in_offsets, out, out_sizes, out_offsets, context, \
                                    flags)                                                                 \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_ALLTOALLV_OP, (DAT_PVOID)(in),                   \
                   (DAT_COUNT*)(in_sizes), (DAT_COUNT*)(in_offsets), (DAT_PVOID)(out),                     \
                   (DAT_COUNT*)(out_sizes), (DAT_COUNT*)(out_offsets), (DAT_CONTEXT)(context),             \
                   (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_collective_reduce(group, in, in_size, out, out_size, op, type, root, context, flags)         \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_REDUCE_OP, (DAT_PVOID)(in), (DAT_COUNT)(in_size), \
                   (DAT_PVOID)(out), (DAT_COUNT)(out_size), (int)(op), (int)(type),                         \
                   (DAT_IB_COLLECTIVE_RANK)(root), (DAT_CONTEXT)(context), (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_collective_allreduce(group, in, in_size, out, out_size, op, type, context, flags)          \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_ALLREDUCE_OP, (DAT_PVOID)(in),                  \
                   (DAT_COUNT)(in_size), (DAT_PVOID)(out), (DAT_COUNT)(out_size), (int)(op), (int)(type), \
                   (DAT_CONTEXT)(context), (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_collective_reduce_scatter(group, in, in_size, out, out_sizes, op, type, context, flags)      \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_REDUCE_SCATTER_OP, (DAT_PVOID)(in),               \
                   (DAT_COUNT)(in_size), (DAT_PVOID)(out), (DAT_COUNT*)(out_sizes), (int)(op), (int)(type), \
                   (DAT_CONTEXT)(context), (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_collective_scan(group, in, in_size, out, out_size, op, type, context, flags)                 \
  dat_extension_op((DAT_HANDLE)(group), DAT_IB_COLLECTIVE_SCAN_OP, (DAT_PVOID)(in), (DAT_COUNT)(in_size),   \
                   (DAT_PVOID)(out), (DAT_COUNT)(out_size), (int)(op), (int)(type), (DAT_CONTEXT)(context), \
                   (DAT_COMPLETION_FLAGS)(flags))

#endif
