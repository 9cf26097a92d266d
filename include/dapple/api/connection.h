/* Listening, connecting and disconnecting. Each outcome arrives as an event. */
#ifndef DAPPLE_API_CONNECTION_H
#define DAPPLE_API_CONNECTION_H

#include <dapple/api/objects.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The active side. */

#if DAT_VERSION_MAJOR >= 2
#define DAT_CONNECT_MULTIPATH_REQUESTED_FLAG DAT_CONNECT_MULTIPATH_FLAG
#endif

typedef enum dat_connect_flags {
  DAT_CONNECT_DEFAULT_FLAG = 0x00,
#if DAT_VERSION_MAJOR >= 2
  DAT_CONNECT_MULTIPATH_FLAG = 0x01,
  DAT_CONNECT_MULTIPATH_REQUIRED_FLAG = 0x02
#else
  DAT_CONNECT_MULTIPATH_FLAG = 0x01
#endif
} DAT_CONNECT_FLAGS;

DAT_RETURN dat_ep_connect(DAT_EP_HANDLE ep, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qualifier,
                          DAT_TIMEOUT timeout, DAT_COUNT private_data_size, const DAT_PVOID private_data,
                          DAT_QOS qos, DAT_CONNECT_FLAGS flags);

/* Connects to the listener that `model` is connected to. */
DAT_RETURN dat_ep_dup_connect(DAT_EP_HANDLE ep, DAT_EP_HANDLE model, DAT_TIMEOUT timeout,
                              DAT_COUNT private_data_size, const DAT_PVOID private_data, DAT_QOS qos);

#if DAT_VERSION_MAJOR >= 2
/* Connects to a common service point: the address carries the port. */
DAT_RETURN dat_ep_common_connect(DAT_EP_HANDLE ep, DAT_IA_ADDRESS_PTR address, DAT_TIMEOUT timeout,
                                 DAT_COUNT private_data_size, const DAT_PVOID private_data);
#endif

/* Either side may call it. A graceful disconnect first finishes the posted requests. */
DAT_RETURN dat_ep_disconnect(DAT_EP_HANDLE ep, DAT_CLOSE_FLAGS flags);

/* Public service points take any number of requests. */

typedef enum dat_psp_flags {
  DAT_PSP_CONSUMER_FLAG = 0x00, /* The client brings an endpoint to accept with. */
  DAT_PSP_PROVIDER_FLAG = 0x01  /* Each request comes with a new endpoint. */
} DAT_PSP_FLAGS;

typedef struct dat_psp_param {
  DAT_IA_HANDLE ia_handle;
  DAT_CONN_QUAL conn_qual;
  DAT_EVD_HANDLE evd_handle;
  DAT_PSP_FLAGS psp_flags;
} DAT_PSP_PARAM;

typedef enum dat_psp_param_mask {
  DAT_PSP_FIELD_IA_HANDLE = 0x01,
  DAT_PSP_FIELD_CONN_QUAL = 0x02,
  DAT_PSP_FIELD_EVD_HANDLE = 0x04,
  DAT_PSP_FIELD_PSP_FLAGS = 0x08,
  DAT_PSP_FIELD_ALL = 0x0F
} DAT_PSP_PARAM_MASK;

DAT_RETURN dat_psp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier, DAT_EVD_HANDLE evd, DAT_PSP_FLAGS flags,
                          DAT_PSP_HANDLE* psp);
DAT_RETURN dat_psp_query(DAT_PSP_HANDLE psp, DAT_PSP_PARAM_MASK mask, DAT_PSP_PARAM* param);
DAT_RETURN dat_psp_free(DAT_PSP_HANDLE psp);

/* Listens on a free qualifier, and returns it. */
DAT_RETURN dat_psp_create_any(DAT_IA_HANDLE ia, DAT_CONN_QUAL* qualifier, DAT_EVD_HANDLE evd,
                              DAT_PSP_FLAGS flags, DAT_PSP_HANDLE* psp);

/* Reserved service points take one request, for one endpoint. */

typedef struct dat_rsp_param {
  DAT_IA_HANDLE ia_handle;
  DAT_CONN_QUAL conn_qual;
  DAT_EVD_HANDLE evd_handle;
  DAT_EP_HANDLE ep_handle;
} DAT_RSP_PARAM;

typedef enum dat_rsp_param_mask {
  DAT_RSP_FIELD_IA_HANDLE = 0x01,
  DAT_RSP_FIELD_CONN_QUAL = 0x02,
  DAT_RSP_FIELD_EVD_HANDLE = 0x04,
  DAT_RSP_FIELD_EP_HANDLE = 0x08,
  DAT_RSP_FIELD_ALL = 0x0F
} DAT_RSP_PARAM_MASK;

DAT_RETURN dat_rsp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier, DAT_EP_HANDLE ep, DAT_EVD_HANDLE evd,
                          DAT_RSP_HANDLE* rsp);
DAT_RETURN dat_rsp_query(DAT_RSP_HANDLE rsp, DAT_RSP_PARAM_MASK mask, DAT_RSP_PARAM* param);
DAT_RETURN dat_rsp_free(DAT_RSP_HANDLE rsp);

#if DAT_VERSION_MAJOR >= 2
/* Common service points listen on a socket address, port included. */

typedef struct dat_csp_param {
  DAT_IA_HANDLE ia_handle;
  DAT_COMM* comm;
  DAT_IA_ADDRESS_PTR address_ptr;
  DAT_EVD_HANDLE evd_handle;
} DAT_CSP_PARAM;

typedef enum dat_csp_param_mask {
  DAT_CSP_FIELD_IA_HANDLE = 0x01,
  DAT_CSP_FIELD_COMM = 0x02,
  DAT_CSP_FIELD_IA_ADDRESS = 0x04,
  DAT_CSP_FIELD_EVD_HANDLE = 0x08,
  DAT_CSP_FIELD_ALL = 0x0F
} DAT_CSP_PARAM_MASK;

DAT_RETURN dat_csp_create(DAT_IA_HANDLE ia, DAT_COMM* comm, DAT_IA_ADDRESS_PTR address, DAT_EVD_HANDLE evd,
                          DAT_CSP_HANDLE* csp);
DAT_RETURN dat_csp_query(DAT_CSP_HANDLE csp, DAT_CSP_PARAM_MASK mask, DAT_CSP_PARAM* param);
DAT_RETURN dat_csp_free(DAT_CSP_HANDLE csp);
#endif

/* Requests. Accepting, rejecting or handing off one ends its handle. */

typedef struct dat_cr_param {
  DAT_IA_ADDRESS_PTR remote_ia_address_ptr;
  DAT_PORT_QUAL remote_port_qual;
  DAT_COUNT private_data_size;
  DAT_PVOID private_data;
  DAT_EP_HANDLE local_ep_handle; /* Null unless the service point supplied one. */
} DAT_CR_PARAM;

typedef enum dat_cr_param_mask {
  DAT_CR_FIELD_REMOTE_IA_ADDRESS_PTR = 0x01,
  DAT_CR_FIELD_REMOTE_PORT_QUAL = 0x02,
  DAT_CR_FIELD_PRIVATE_DATA_SIZE = 0x04,
  DAT_CR_FIELD_PRIVATE_DATA = 0x08,
  DAT_CR_FIELD_LOCAL_EP_HANDLE = 0x10,
  DAT_CR_FIELD_ALL = 0x1F
} DAT_CR_PARAM_MASK;

DAT_RETURN dat_cr_query(DAT_CR_HANDLE cr, DAT_CR_PARAM_MASK mask, DAT_CR_PARAM* param);
DAT_RETURN dat_cr_accept(DAT_CR_HANDLE cr, DAT_EP_HANDLE ep, DAT_COUNT private_data_size,
                         const DAT_PVOID private_data);
#if DAT_VERSION_MAJOR >= 2
DAT_RETURN dat_cr_reject(DAT_CR_HANDLE cr, DAT_COUNT private_data_size, const DAT_PVOID private_data);
#else
DAT_RETURN dat_cr_reject(DAT_CR_HANDLE cr);
#endif

/* Passes the request to the adapter's listener on another qualifier. */
DAT_RETURN dat_cr_handoff(DAT_CR_HANDLE cr, DAT_CONN_QUAL qualifier);

#ifdef __cplusplus
}
#endif

#endif
