/* Memory that dapple-shm peers map, so that RDMA to a region registered from it is a plain load or store.
 * On other adapters it is ordinary memory. Link with -ldat2. */
#ifndef DAPPLE_MEM_H
#define DAPPLE_MEM_H

#include <dat2/udat.h>

#define DAPPLE_MEM_ALLOC_OP 0x44500001
#define DAPPLE_MEM_FREE_OP 0x44500002

/* Gives page-aligned, zeroed memory. No adapter need be open. */
static __inline__ DAT_RETURN dapple_mem_alloc(size_t size, void** memory) {
  return dat_extension_op(DAT_HANDLE_NULL, DAPPLE_MEM_ALLOC_OP, size, memory);
}

/* Takes what dapple_mem_alloc gave, once its regions are freed. NULL is allowed. */
static __inline__ DAT_RETURN dapple_mem_free(void* memory) {
  return dat_extension_op(DAT_HANDLE_NULL, DAPPLE_MEM_FREE_OP, memory);
}

#endif
