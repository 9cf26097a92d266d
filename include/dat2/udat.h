/* The user-level DAT 2.0 API. Link with -ldat2. */
#ifndef _UDAT_H_
#define _UDAT_H_

#include <dat2/udat_config.h>

#include <dapple/api/adapter.h>
#include <dapple/api/connection.h>
#include <dapple/api/endpoint.h>
#include <dapple/api/events.h>
#include <dapple/api/memory.h>
#include <dat2/dat.h>

#endif
