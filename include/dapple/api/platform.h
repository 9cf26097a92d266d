/* The integer and address types that DAT is built on.
 *
 * The headers in this folder declare both DAT 2.0 and DAT 1.2. Reach them through <dat2/udat.h> or
 * <dat/udat.h>, which choose the version. */
#ifndef DAPPLE_API_PLATFORM_H
#define DAPPLE_API_PLATFORM_H

#ifndef DAT_VERSION_MAJOR
#error "include <dat2/udat.h> or <dat/udat.h> instead"
#endif

/* Existing programs count on getting all of these from DAT. */
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/types.h>

typedef uint32_t DAT_UINT32;
typedef uint64_t DAT_UINT64;
__extension__ typedef unsigned long long DAT_UVERYLONG;
typedef int DAT_COUNT;
typedef void* DAT_PVOID;
typedef DAT_UINT64 DAT_PADDR;

typedef struct sockaddr DAT_SOCK_ADDR;
typedef struct sockaddr_in6 DAT_SOCK_ADDR6;
#define DAT_AF_INET AF_INET
#define DAT_AF_INET6 AF_INET6

/* Buffers aligned to this suit every provider. */
#ifndef DAT_OPTIMAL_ALIGNMENT
#define DAT_OPTIMAL_ALIGNMENT 256
#endif

#if DAT_VERSION_MAJOR >= 2
typedef int DAT_FD;

/* The arguments of socket(2). */
typedef struct dat_comm {
  int domain;
  int type;
  int protocol;
} DAT_COMM;

#endif

#define DAT_IA_HANDLE_TO_UL(handle) ((unsigned long)(handle))
#define DAT_UL_TO_IA_HANDLE(number) ((DAT_IA_HANDLE)(number))

/* Decorations that clients put on their own declarations. */
#define DAT_API
#define DAT_EXPORT extern
#ifndef IN
#define IN
#endif
#ifndef OUT
#define OUT
#endif
#ifndef INOUT
#define INOUT
#endif

#endif
