/* Protection zones and registered memory. */
#ifndef DAPPLE_API_MEMORY_H
#define DAPPLE_API_MEMORY_H

#include <dapple/api/objects.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Zones. An endpoint can use only the memory of its own zone. */

typedef struct dat_pz_param {
  DAT_IA_HANDLE ia_handle;
} DAT_PZ_PARAM;

typedef enum dat_pz_param_mask { DAT_PZ_FIELD_IA_HANDLE = 0x01, DAT_PZ_FIELD_ALL = 0x01 } DAT_PZ_PARAM_MASK;

DAT_RETURN dat_pz_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE* pz);
DAT_RETURN dat_pz_query(DAT_PZ_HANDLE pz, DAT_PZ_PARAM_MASK mask, DAT_PZ_PARAM* param);
DAT_RETURN dat_pz_free(DAT_PZ_HANDLE pz);

/* Segments of registered memory. */

typedef DAT_UINT64 DAT_VADDR;
typedef DAT_UINT64 DAT_VLEN;
typedef DAT_UINT32 DAT_LMR_CONTEXT; /* The key for local access. */
typedef DAT_UINT32 DAT_RMR_CONTEXT; /* The key that a peer needs. */

#if DAT_VERSION_MAJOR >= 2
typedef DAT_UINT32 DAT_SEG_LENGTH;

typedef enum dat_va_type {
  DAT_VA_TYPE_VA, /* Segments give virtual addresses. */
  DAT_VA_TYPE_ZB  /* Segments give offsets into the region. */
} DAT_VA_TYPE;

/* Which endpoints a window is open to. */
typedef enum dat_rmr_scope { DAT_RMR_SCOPE_EP, DAT_RMR_SCOPE_PZ, DAT_RMR_SCOPE_ANY } DAT_RMR_SCOPE;

#endif

typedef struct dat_lmr_triplet {
#if DAT_VERSION_MAJOR >= 2
  DAT_VADDR virtual_address;
  DAT_SEG_LENGTH segment_length;
#endif
  DAT_LMR_CONTEXT lmr_context;
#if DAT_VERSION_MAJOR < 2
  DAT_UINT32 pad;
  DAT_VADDR virtual_address;
  DAT_VLEN segment_length;
#endif
} DAT_LMR_TRIPLET;

typedef struct dat_rmr_triplet {
#if DAT_VERSION_MAJOR >= 2
  DAT_VADDR virtual_address;
  DAT_SEG_LENGTH segment_length;
#endif
  DAT_RMR_CONTEXT rmr_context;
#if DAT_VERSION_MAJOR < 2
  DAT_UINT32 pad;
  DAT_VADDR target_address;
  DAT_VLEN segment_length;
#endif
} DAT_RMR_TRIPLET;

typedef enum dat_mem_priv_flags {
  DAT_MEM_PRIV_NONE_FLAG = 0x00,
  DAT_MEM_PRIV_LOCAL_READ_FLAG = 0x01,
  DAT_MEM_PRIV_REMOTE_READ_FLAG = 0x02,
  DAT_MEM_PRIV_LOCAL_WRITE_FLAG = 0x10,
  DAT_MEM_PRIV_REMOTE_WRITE_FLAG = 0x20,
#if DAT_VERSION_MAJOR >= 2
  DAT_MEM_PRIV_ALL_FLAG = 0x33,
  DAT_MEM_PRIV_EXTENSION_BASE = 0x40
#else
  DAT_MEM_PRIV_ALL_FLAG = 0x33
#endif
} DAT_MEM_PRIV_FLAGS;

#define DAT_MEM_PRIV_READ_FLAG (DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_REMOTE_READ_FLAG)
#define DAT_MEM_PRIV_WRITE_FLAG (DAT_MEM_PRIV_LOCAL_WRITE_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG)

/* Regions. */

/* Says which member of DAT_REGION_DESCRIPTION is in use. */
typedef enum dat_mem_type {
  DAT_MEM_TYPE_VIRTUAL,
  DAT_MEM_TYPE_LMR,
  DAT_MEM_TYPE_SHARED_VIRTUAL
} DAT_MEM_TYPE;

#define DAT_LMR_COOKIE_SIZE 40
typedef char (*DAT_LMR_COOKIE)[DAT_LMR_COOKIE_SIZE];

typedef struct dat_shared_memory {
  DAT_PVOID virtual_address;
  DAT_LMR_COOKIE shared_memory_id;
} DAT_SHARED_MEMORY;

typedef union dat_region_description {
  DAT_PVOID for_va;
  DAT_LMR_HANDLE for_lmr_handle;
  DAT_SHARED_MEMORY for_shared_memory;
} DAT_REGION_DESCRIPTION;

typedef struct dat_lmr_param {
  DAT_IA_HANDLE ia_handle;
  DAT_MEM_TYPE mem_type;
  DAT_REGION_DESCRIPTION region_desc;
  DAT_VLEN length;
  DAT_PZ_HANDLE pz_handle;
  DAT_MEM_PRIV_FLAGS mem_priv;
#if DAT_VERSION_MAJOR >= 2
  DAT_VA_TYPE va_type;
#endif
  DAT_LMR_CONTEXT lmr_context;
  DAT_RMR_CONTEXT rmr_context;
  DAT_VLEN registered_size;
  DAT_VADDR registered_address;
} DAT_LMR_PARAM;

typedef enum dat_lmr_param_mask {
  DAT_LMR_FIELD_IA_HANDLE = 0x001,
  DAT_LMR_FIELD_MEM_TYPE = 0x002,
  DAT_LMR_FIELD_REGION_DESC = 0x004,
  DAT_LMR_FIELD_LENGTH = 0x008,
  DAT_LMR_FIELD_PZ_HANDLE = 0x010,
  DAT_LMR_FIELD_MEM_PRIV = 0x020,
#if DAT_VERSION_MAJOR >= 2
  DAT_LMR_FIELD_VA_TYPE = 0x040,
  DAT_LMR_FIELD_LMR_CONTEXT = 0x080,
  DAT_LMR_FIELD_RMR_CONTEXT = 0x100,
  DAT_LMR_FIELD_REGISTERED_SIZE = 0x200,
  DAT_LMR_FIELD_REGISTERED_ADDRESS = 0x400,
  DAT_LMR_FIELD_ALL = 0x7FF
#else
  DAT_LMR_FIELD_LMR_CONTEXT = 0x040,
  DAT_LMR_FIELD_RMR_CONTEXT = 0x080,
  DAT_LMR_FIELD_REGISTERED_SIZE = 0x100,
  DAT_LMR_FIELD_REGISTERED_ADDRESS = 0x200,
  DAT_LMR_FIELD_ALL = 0x3FF
#endif
} DAT_LMR_PARAM_MASK;

/* Registers memory. The last three outputs may be NULL. */
#if DAT_VERSION_MAJOR >= 2
DAT_RETURN dat_lmr_create(DAT_IA_HANDLE ia, DAT_MEM_TYPE mem_type, DAT_REGION_DESCRIPTION region,
                          DAT_VLEN length, DAT_PZ_HANDLE pz, DAT_MEM_PRIV_FLAGS privileges,
                          DAT_VA_TYPE va_type, DAT_LMR_HANDLE* lmr, DAT_LMR_CONTEXT* lmr_context,
                          DAT_RMR_CONTEXT* rmr_context, DAT_VLEN* registered_size,
                          DAT_VADDR* registered_address);
#else
DAT_RETURN dat_lmr_create(DAT_IA_HANDLE ia, DAT_MEM_TYPE mem_type, DAT_REGION_DESCRIPTION region,
                          DAT_VLEN length, DAT_PZ_HANDLE pz, DAT_MEM_PRIV_FLAGS privileges,
                          DAT_LMR_HANDLE* lmr, DAT_LMR_CONTEXT* lmr_context, DAT_RMR_CONTEXT* rmr_context,
                          DAT_VLEN* registered_size, DAT_VADDR* registered_address);
#endif
DAT_RETURN dat_lmr_query(DAT_LMR_HANDLE lmr, DAT_LMR_PARAM_MASK mask, DAT_LMR_PARAM* param);
DAT_RETURN dat_lmr_free(DAT_LMR_HANDLE lmr);

/* Needed only where the provider reports lmr_sync_req: before a peer reads, and after it has written. */
DAT_RETURN dat_lmr_sync_rdma_read(DAT_IA_HANDLE ia, const DAT_LMR_TRIPLET* segments, DAT_VLEN count);
DAT_RETURN dat_lmr_sync_rdma_write(DAT_IA_HANDLE ia, const DAT_LMR_TRIPLET* segments, DAT_VLEN count);

/* Windows. */

typedef struct dat_rmr_param {
  DAT_IA_HANDLE ia_handle;
  DAT_PZ_HANDLE pz_handle;
  DAT_LMR_TRIPLET lmr_triplet;
  DAT_MEM_PRIV_FLAGS mem_priv;
  DAT_RMR_CONTEXT rmr_context;
#if DAT_VERSION_MAJOR >= 2
  DAT_RMR_SCOPE rmr_scope;
  DAT_VA_TYPE va_type;
#endif
} DAT_RMR_PARAM;

typedef enum dat_rmr_param_mask {
  DAT_RMR_FIELD_IA_HANDLE = 0x01,
  DAT_RMR_FIELD_PZ_HANDLE = 0x02,
  DAT_RMR_FIELD_LMR_TRIPLET = 0x04,
  DAT_RMR_FIELD_MEM_PRIV = 0x08,
  DAT_RMR_FIELD_RMR_CONTEXT = 0x10,
#if DAT_VERSION_MAJOR >= 2
  DAT_RMR_FIELD_RMR_SCOPE = 0x20,
  DAT_RMR_FIELD_VA_TYPE = 0x40,
  DAT_RMR_FIELD_ALL = 0x7F
#else
  DAT_RMR_FIELD_ALL = 0x1F
#endif
} DAT_RMR_PARAM_MASK;

DAT_RETURN dat_rmr_create(DAT_PZ_HANDLE pz, DAT_RMR_HANDLE* rmr);
#if DAT_VERSION_MAJOR >= 2
/* Makes a window that is open only to the peer of the endpoint that binds it. */
DAT_RETURN dat_rmr_create_for_ep(DAT_PZ_HANDLE pz, DAT_RMR_HANDLE* rmr);
#endif
DAT_RETURN dat_rmr_query(DAT_RMR_HANDLE rmr, DAT_RMR_PARAM_MASK mask, DAT_RMR_PARAM* param);
DAT_RETURN dat_rmr_free(DAT_RMR_HANDLE rmr);

/* Opens a segment to remote access under a new key, and revokes the old key. An empty segment unbinds. */
#if DAT_VERSION_MAJOR >= 2
DAT_RETURN dat_rmr_bind(DAT_RMR_HANDLE rmr, DAT_LMR_HANDLE lmr, const DAT_LMR_TRIPLET* segment,
                        DAT_MEM_PRIV_FLAGS privileges, DAT_VA_TYPE va_type, DAT_EP_HANDLE ep,
                        DAT_RMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT* rmr_context);
#else
DAT_RETURN dat_rmr_bind(DAT_RMR_HANDLE rmr, const DAT_LMR_TRIPLET* segment, DAT_MEM_PRIV_FLAGS privileges,
                        DAT_EP_HANDLE ep, DAT_RMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags,
                        DAT_RMR_CONTEXT* rmr_context);
#endif

#ifdef __cplusplus
}
#endif

#endif
