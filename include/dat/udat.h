/* The user-level DAT 1.2 API. Link with -ldat. */
#ifndef _UDAT_H_
#define _UDAT_H_

#include <dat/udat_config.h>

#include <dapple/api/adapter.h>
#include <dapple/api/connection.h>
#include <dapple/api/endpoint.h>
#include <dapple/api/events.h>
#include <dapple/api/memory.h>
#include <dat/dat.h>

#endif
