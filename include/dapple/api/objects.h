/* Handles, and the small types that every part of the API uses. */
#ifndef DAPPLE_API_OBJECTS_H
#define DAPPLE_API_OBJECTS_H

#include <dapple/api/errors.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum dat_boolean { DAT_FALSE = 0, DAT_TRUE = 1 } DAT_BOOLEAN;

typedef char* DAT_NAME_PTR;
#define DAT_NAME_MAX_LENGTH 256 /* With the terminating zero. */

typedef struct dat_named_attr {
  const char* name;
  const char* value;
} DAT_NAMED_ATTR;

typedef DAT_UINT32 DAT_TIMEOUT; /* Microseconds. */
#define DAT_TIMEOUT_INFINITE ((DAT_TIMEOUT)0xFFFFFFFFU)

/* Stands in a count that the provider cannot report. */
#define DAT_VALUE_UNKNOWN ((DAT_COUNT)(-2))

typedef DAT_SOCK_ADDR* DAT_IA_ADDRESS_PTR;
typedef DAT_UINT64 DAT_CONN_QUAL; /* Tells apart the listeners at one address, as a port does. */
typedef DAT_UINT64 DAT_PORT_QUAL;

/* A value of the client's, which the provider hands back untouched. */
typedef union dat_context {
  DAT_PVOID as_ptr;
  DAT_UINT64 as_64;
  DAT_UVERYLONG as_index;
} DAT_CONTEXT;

typedef DAT_CONTEXT DAT_DTO_COOKIE;
typedef DAT_CONTEXT DAT_RMR_COOKIE;

typedef enum dat_close_flags { DAT_CLOSE_ABRUPT_FLAG = 0x00, DAT_CLOSE_GRACEFUL_FLAG = 0x01 } DAT_CLOSE_FLAGS;

#define DAT_CLOSE_DEFAULT DAT_CLOSE_ABRUPT_FLAG

typedef enum dat_qos {
  DAT_QOS_BEST_EFFORT = 0x00,
  DAT_QOS_HIGH_THROUGHPUT = 0x01,
  DAT_QOS_LOW_LATENCY = 0x02,
  DAT_QOS_ECONOMY = 0x04,
  DAT_QOS_PREMIUM = 0x08
} DAT_QOS;

/* Whether and when a posted operation makes an event. */
typedef enum dat_completion_flags {
  DAT_COMPLETION_DEFAULT_FLAG = 0x00,
  DAT_COMPLETION_SUPPRESS_FLAG = 0x01,       /* No event on success. */
  DAT_COMPLETION_SOLICITED_WAIT_FLAG = 0x02, /* Wake the receiver. */
  DAT_COMPLETION_UNSIGNALLED_FLAG = 0x04,    /* The event need not wake a waiter. */
  DAT_COMPLETION_BARRIER_FENCE_FLAG = 0x08,  /* Start after earlier RDMA reads have ended. */
#if DAT_VERSION_MAJOR >= 2
  DAT_COMPLETION_EVD_THRESHOLD_FLAG = 0x10,
  DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG = 0x20
#else
  DAT_COMPLETION_EVD_THRESHOLD_FLAG = 0x10
#endif
} DAT_COMPLETION_FLAGS;

typedef DAT_PVOID DAT_HANDLE;
#define DAT_HANDLE_NULL ((DAT_HANDLE)NULL)

typedef DAT_HANDLE DAT_IA_HANDLE;  /* Interface adapter. */
typedef DAT_HANDLE DAT_PZ_HANDLE;  /* Protection zone. */
typedef DAT_HANDLE DAT_LMR_HANDLE; /* Local memory region. */
typedef DAT_HANDLE DAT_RMR_HANDLE; /* Remote memory region: a window onto an LMR. */
typedef DAT_HANDLE DAT_EP_HANDLE;  /* Endpoint. */
typedef DAT_HANDLE DAT_SRQ_HANDLE; /* Shared receive queue. */
typedef DAT_HANDLE DAT_EVD_HANDLE; /* Event dispatcher. */
typedef DAT_HANDLE DAT_CNO_HANDLE; /* Consumer notification object. */
typedef DAT_HANDLE DAT_CR_HANDLE;  /* Connection request. */
typedef DAT_HANDLE DAT_PSP_HANDLE; /* Public service point. */
typedef DAT_HANDLE DAT_RSP_HANDLE; /* Reserved service point. */
#if DAT_VERSION_MAJOR >= 2
typedef DAT_HANDLE DAT_CSP_HANDLE; /* Common service point. */
#endif

typedef enum dat_handle_type {
  DAT_HANDLE_TYPE_CR,
  DAT_HANDLE_TYPE_EP,
  DAT_HANDLE_TYPE_EVD,
  DAT_HANDLE_TYPE_IA,
  DAT_HANDLE_TYPE_LMR,
  DAT_HANDLE_TYPE_PSP,
  DAT_HANDLE_TYPE_PZ,
  DAT_HANDLE_TYPE_RMR,
  DAT_HANDLE_TYPE_RSP,
  DAT_HANDLE_TYPE_CNO,
#if DAT_VERSION_MAJOR >= 2
  DAT_HANDLE_TYPE_SRQ,
  DAT_HANDLE_TYPE_CSP,
  DAT_HANDLE_TYPE_EXTENSION_BASE
#else
  DAT_HANDLE_TYPE_SRQ
#endif
} DAT_HANDLE_TYPE;

DAT_RETURN dat_get_handle_type(DAT_HANDLE handle, DAT_HANDLE_TYPE* type);

/* Every object has room for one context. */
DAT_RETURN dat_set_consumer_context(DAT_HANDLE handle, DAT_CONTEXT context);
DAT_RETURN dat_get_consumer_context(DAT_HANDLE handle, DAT_CONTEXT* context);

#if DAT_VERSION_MAJOR >= 2
typedef int DAT_EXTENDED_OP;

#define DAT_IB_EXTENSION 1
#define DAT_IW_EXTENSION 2
#define DAT_OPEN_EXTENSION_BASE 0x1000
#define DAT_CLOSE_EXTENSION_BASE 0x2000

/* The way in to every extension. <dat2/dat_ib_extensions.h> wraps it with the right argument types. */
DAT_RETURN dat_extension_op(DAT_HANDLE handle, DAT_EXTENDED_OP operation, ...);
#endif

#ifdef __cplusplus
}
#endif

#endif
