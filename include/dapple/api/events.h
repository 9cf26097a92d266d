/* Events, the dispatchers that queue them, and the notification objects that watch dispatchers. */
#ifndef DAPPLE_API_EVENTS_H
#define DAPPLE_API_EVENTS_H

#include <dapple/api/memory.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum dat_event_number {
  DAT_DTO_COMPLETION_EVENT = 0x00001,
  DAT_RMR_BIND_COMPLETION_EVENT = 0x01001,
  DAT_CONNECTION_REQUEST_EVENT = 0x02001,
  DAT_CONNECTION_EVENT_ESTABLISHED = 0x04001,
  DAT_CONNECTION_EVENT_PEER_REJECTED = 0x04002,
  DAT_CONNECTION_EVENT_NON_PEER_REJECTED = 0x04003,
  DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR = 0x04004,
  DAT_CONNECTION_EVENT_DISCONNECTED = 0x04005,
  DAT_CONNECTION_EVENT_BROKEN = 0x04006,
  DAT_CONNECTION_EVENT_TIMED_OUT = 0x04007,
  DAT_CONNECTION_EVENT_UNREACHABLE = 0x04008,
  DAT_ASYNC_ERROR_EVD_OVERFLOW = 0x08001,
  DAT_ASYNC_ERROR_IA_CATASTROPHIC = 0x08002,
  DAT_ASYNC_ERROR_EP_BROKEN = 0x08003,
  DAT_ASYNC_ERROR_TIMED_OUT = 0x08004,
  DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR = 0x08005,
#if DAT_VERSION_MAJOR >= 2
  DAT_HA_DOWN_TO_1 = 0x08101,
  DAT_HA_UP_TO_MULTI_PATH = 0x08102,
#endif
#if DAT_VERSION_MAJOR >= 2
  DAT_SOFTWARE_EVENT = 0x10001,
  DAT_EXTENSION_EVENT = 0x20000,
  DAT_IB_EXTENSION_RANGE_BASE = 0x40000,
  DAT_IW_EXTENSION_RANGE_BASE = 0x80000
#else
  DAT_SOFTWARE_EVENT = 0x10001
#endif
} DAT_EVENT_NUMBER;

typedef enum dat_dto_completion_status {
  DAT_DTO_SUCCESS,
  DAT_DTO_ERR_FLUSHED,      /* The connection ended first. */
  DAT_DTO_ERR_LOCAL_LENGTH, /* The message was longer than the receive. */
  DAT_DTO_ERR_LOCAL_EP,
  DAT_DTO_ERR_LOCAL_PROTECTION, /* A local segment is outside its region. */
  DAT_DTO_ERR_BAD_RESPONSE,
  DAT_DTO_ERR_REMOTE_ACCESS, /* The peer refused the key, bounds or rights. */
  DAT_DTO_ERR_REMOTE_RESPONDER,
  DAT_DTO_ERR_TRANSPORT,
  DAT_DTO_ERR_RECEIVER_NOT_READY,
  DAT_DTO_ERR_PARTIAL_PACKET,
#if DAT_VERSION_MAJOR >= 2
  DAT_RMR_OPERATION_FAILED,
  DAT_DTO_ERR_LOCAL_MM_ERROR
#else
  DAT_RMR_OPERATION_FAILED
#endif
} DAT_DTO_COMPLETION_STATUS;

#define DAT_DTO_FAILURE DAT_DTO_ERR_FLUSHED
#define DAT_DTO_LENGTH_ERROR DAT_DTO_ERR_LOCAL_LENGTH
#define DAT_RMR_BIND_COMPLETION_STATUS DAT_DTO_COMPLETION_STATUS
#define DAT_RMR_BIND_SUCCESS DAT_DTO_SUCCESS
#define DAT_RMR_BIND_FAILURE DAT_DTO_ERR_FLUSHED

#if DAT_VERSION_MAJOR >= 2
typedef enum dat_dtos {
  DAT_DTO_SEND,
  DAT_DTO_RDMA_WRITE,
  DAT_DTO_RDMA_READ,
  DAT_DTO_RECEIVE,
  DAT_DTO_RECEIVE_WITH_INVALIDATE,
  DAT_DTO_BIND_MW,
  DAT_DTO_LMR_FMR,
  DAT_DTO_LMR_INVALIDATE,
  DAT_DTO_EXTENSION_BASE
} DAT_DTOS;

#endif

typedef struct dat_dto_completion_event_data {
  DAT_EP_HANDLE ep_handle;
  DAT_DTO_COOKIE user_cookie;
  DAT_DTO_COMPLETION_STATUS status;
#if DAT_VERSION_MAJOR >= 2
  DAT_SEG_LENGTH transfered_length;
  DAT_DTOS operation;
  DAT_RMR_CONTEXT rmr_context; /* The key that a receive revoked. */
#else
  DAT_VLEN transfered_length;
#endif
} DAT_DTO_COMPLETION_EVENT_DATA;

typedef struct dat_rmr_bind_completion_event_data {
  DAT_RMR_HANDLE rmr_handle;
  DAT_RMR_COOKIE user_cookie;
  DAT_DTO_COMPLETION_STATUS status;
} DAT_RMR_BIND_COMPLETION_EVENT_DATA;

typedef union dat_sp_handle {
  DAT_RSP_HANDLE rsp_handle;
  DAT_PSP_HANDLE psp_handle;
#if DAT_VERSION_MAJOR >= 2
  DAT_CSP_HANDLE csp_handle;
#endif
} DAT_SP_HANDLE;

typedef struct dat_cr_arrival_event_data {
  DAT_SP_HANDLE sp_handle;
  DAT_IA_ADDRESS_PTR local_ia_address_ptr;
  DAT_CONN_QUAL conn_qual;
  DAT_CR_HANDLE cr_handle;
#if DAT_VERSION_MAJOR >= 2
  DAT_BOOLEAN truncate_flag; /* The private data was cut short. */
#endif
} DAT_CR_ARRIVAL_EVENT_DATA;

typedef struct dat_connection_event_data {
  DAT_EP_HANDLE ep_handle;
  DAT_COUNT private_data_size;
  DAT_PVOID private_data;
} DAT_CONNECTION_EVENT_DATA;

typedef struct dat_asynch_error_event_data {
  DAT_HANDLE dat_handle;
  DAT_COUNT reason; /* One of the enumerations below, by the handle's type. */
} DAT_ASYNCH_ERROR_EVENT_DATA;

typedef enum ia_async_error_reason {
  DAT_IA_CATASTROPHIC_ERROR,
  DAT_IA_OTHER_ERROR
} DAT_IA_ASYNC_ERROR_REASON;

typedef enum ep_async_error_reason {
  DAT_EP_TRANSFER_TO_ERROR,
  DAT_EP_OTHER_ERROR,
  DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT
} DAT_EP_ASYNC_ERROR_REASON;

typedef enum evd_async_error_reason {
  DAT_EVD_OVERFLOW_ERROR,
  DAT_EVD_OTHER_ERROR
} DAT_EVD_ASYNC_ERROR_REASON;

typedef enum srq_async_error_reason {
  DAT_SRQ_TRANSFER_TO_ERROR,
  DAT_SRQ_OTHER_ERROR,
  DAT_SRQ_LOW_WATERMARK_EVENT
} DAT_SRQ_ASYNC_ERROR_REASON;

typedef enum lmr_async_error_reason { DAT_LMR_OTHER_ERROR } DAT_LMR_ASYNC_ERROR_REASON;

typedef enum rmr_async_error_reason { DAT_RMR_OTHER_ERROR } DAT_RMR_ASYNC_ERROR_REASON;

typedef enum pz_async_error_reason { DAT_PZ_OTHER_ERROR } DAT_PZ_ASYNC_ERROR_REASON;

typedef struct dat_software_event_data {
  DAT_PVOID pointer;
} DAT_SOFTWARE_EVENT_DATA;

typedef union dat_event_data {
  DAT_DTO_COMPLETION_EVENT_DATA dto_completion_event_data;
  DAT_RMR_BIND_COMPLETION_EVENT_DATA rmr_completion_event_data;
  DAT_CR_ARRIVAL_EVENT_DATA cr_arrival_event_data;
  DAT_CONNECTION_EVENT_DATA connect_event_data;
  DAT_ASYNCH_ERROR_EVENT_DATA asynch_error_event_data;
  DAT_SOFTWARE_EVENT_DATA software_event_data;
} DAT_EVENT_DATA;

typedef struct dat_event {
  DAT_EVENT_NUMBER event_number;
  DAT_EVD_HANDLE evd_handle;
  DAT_EVENT_DATA event_data; /* The event's number selects the member. */
#if DAT_VERSION_MAJOR >= 2
  DAT_UINT64 event_extension_data[8];
#endif
} DAT_EVENT;

/* Dispatchers. */

/* The streams of events that a dispatcher takes. */
typedef enum dat_evd_flags {
  DAT_EVD_SOFTWARE_FLAG = 0x001,
  DAT_EVD_CR_FLAG = 0x010,
  DAT_EVD_DTO_FLAG = 0x020,
  DAT_EVD_CONNECTION_FLAG = 0x040,
  DAT_EVD_RMR_BIND_FLAG = 0x080,
  DAT_EVD_ASYNC_FLAG = 0x100,
#if DAT_VERSION_MAJOR >= 2
  DAT_EVD_DEFAULT_FLAG = 0x1F0,
  DAT_EVD_EXTENSION_BASE = 0x200
#else
  DAT_EVD_DEFAULT_FLAG = 0x1F0
#endif
} DAT_EVD_FLAGS;

typedef enum dat_evd_state {
  DAT_EVD_STATE_ENABLED = 0x01,
  DAT_EVD_STATE_DISABLED = 0x02,
  DAT_EVD_STATE_WAITABLE = 0x04,
  DAT_EVD_STATE_UNWAITABLE = 0x08,
  DAT_EVD_STATE_CONFIG_NOTIFY = 0x10,
  DAT_EVD_STATE_CONFIG_SOLICITED = 0x20,
  DAT_EVD_STATE_CONFIG_THRESHOLD = 0x30
} DAT_EVD_STATE;

typedef struct dat_evd_param {
  DAT_IA_HANDLE ia_handle;
  DAT_COUNT evd_qlen;
  DAT_EVD_STATE evd_state;
  DAT_CNO_HANDLE cno_handle;
  DAT_EVD_FLAGS evd_flags;
} DAT_EVD_PARAM;

typedef enum dat_evd_param_mask {
  DAT_EVD_FIELD_IA_HANDLE = 0x01,
  DAT_EVD_FIELD_EVD_QLEN = 0x02,
  DAT_EVD_FIELD_EVD_STATE = 0x04,
  DAT_EVD_FIELD_CNO = 0x08,
  DAT_EVD_FIELD_EVD_FLAGS = 0x10,
  DAT_EVD_FIELD_ALL = 0x1F
} DAT_EVD_PARAM_MASK;

DAT_RETURN dat_evd_create(DAT_IA_HANDLE ia, DAT_COUNT min_length, DAT_CNO_HANDLE cno, DAT_EVD_FLAGS flags,
                          DAT_EVD_HANDLE* evd);
DAT_RETURN dat_evd_query(DAT_EVD_HANDLE evd, DAT_EVD_PARAM_MASK mask, DAT_EVD_PARAM* param);
DAT_RETURN dat_evd_resize(DAT_EVD_HANDLE evd, DAT_COUNT min_length);
DAT_RETURN dat_evd_free(DAT_EVD_HANDLE evd);

/* Never blocks: with nothing queued, the code's type is DAT_QUEUE_EMPTY. */
DAT_RETURN dat_evd_dequeue(DAT_EVD_HANDLE evd, DAT_EVENT* event);

/* Waits until `threshold` events are queued, and takes the first. One thread may wait at a time. */
DAT_RETURN dat_evd_wait(DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout, DAT_COUNT threshold, DAT_EVENT* event,
                        DAT_COUNT* remaining);

/* Queues a DAT_SOFTWARE_EVENT. */
DAT_RETURN dat_evd_post_se(DAT_EVD_HANDLE evd, const DAT_EVENT* event);

/* An unwaitable dispatcher releases its waiter and refuses new ones. */
DAT_RETURN dat_evd_set_unwaitable(DAT_EVD_HANDLE evd);
DAT_RETURN dat_evd_clear_unwaitable(DAT_EVD_HANDLE evd);

/* Only an enabled dispatcher triggers its notification object. */
DAT_RETURN dat_evd_enable(DAT_EVD_HANDLE evd);
DAT_RETURN dat_evd_disable(DAT_EVD_HANDLE evd);
DAT_RETURN dat_evd_modify_cno(DAT_EVD_HANDLE evd, DAT_CNO_HANDLE cno);

/* Notification objects. */

typedef void (*DAT_AGENT_FUNC)(DAT_PVOID instance_data, DAT_EVD_HANDLE evd);

/* A function for the provider to call when the object is triggered. */
typedef struct dat_os_wait_proxy_agent {
  DAT_PVOID instance_data;
  DAT_AGENT_FUNC proxy_agent_func;
} DAT_OS_WAIT_PROXY_AGENT;

/* clang-format off */
#define DAT_OS_WAIT_PROXY_AGENT_NULL __extension__ (DAT_OS_WAIT_PROXY_AGENT){NULL, NULL}
/* clang-format on */

#if DAT_VERSION_MAJOR >= 2
typedef enum dat_proxy_type { DAT_PROXY_TYPE_NONE, DAT_PROXY_TYPE_AGENT, DAT_PROXY_TYPE_FD } DAT_PROXY_TYPE;

#endif

typedef struct dat_cno_param {
  DAT_IA_HANDLE ia_handle;
#if DAT_VERSION_MAJOR >= 2
  DAT_PROXY_TYPE proxy_type;
  union {
    DAT_OS_WAIT_PROXY_AGENT agent;
    DAT_FD fd;
    DAT_PVOID none;
  } proxy;
#else
  DAT_OS_WAIT_PROXY_AGENT agent;
#endif
} DAT_CNO_PARAM;

typedef enum dat_cno_param_mask {
  DAT_CNO_FIELD_IA_HANDLE = 0x01,
#if DAT_VERSION_MAJOR >= 2
  DAT_CNO_FIELD_PROXY_TYPE = 0x02,
  DAT_CNO_FIELD_PROXY = 0x03,
  DAT_CNO_FIELD_ALL = 0x04
#else
  DAT_CNO_FIELD_AGENT = 0x02,
  DAT_CNO_FIELD_ALL = 0x03
#endif
} DAT_CNO_PARAM_MASK;

DAT_RETURN dat_cno_create(DAT_IA_HANDLE ia, DAT_OS_WAIT_PROXY_AGENT agent, DAT_CNO_HANDLE* cno);
DAT_RETURN dat_cno_modify_agent(DAT_CNO_HANDLE cno, DAT_OS_WAIT_PROXY_AGENT agent);
DAT_RETURN dat_cno_query(DAT_CNO_HANDLE cno, DAT_CNO_PARAM_MASK mask, DAT_CNO_PARAM* param);
DAT_RETURN dat_cno_free(DAT_CNO_HANDLE cno);

/* Waits for a trigger, and gives the dispatcher that caused it. */
DAT_RETURN dat_cno_wait(DAT_CNO_HANDLE cno, DAT_TIMEOUT timeout, DAT_EVD_HANDLE* evd);

#if DAT_VERSION_MAJOR >= 2
/* Makes an object with a descriptor that becomes readable when it is triggered. */
DAT_RETURN dat_cno_fd_create(DAT_IA_HANDLE ia, DAT_FD* fd, DAT_CNO_HANDLE* cno);

/* Gives the dispatcher that triggered the object last, without waiting. */
DAT_RETURN dat_cno_trigger(DAT_CNO_HANDLE cno, DAT_EVD_HANDLE* evd);
#endif

#ifdef __cplusplus
}
#endif

#endif
