/* For those who write a provider: its function table, and how it registers. */
#ifndef _DAT_REGISTRY_H_
#define _DAT_REGISTRY_H_

#include <dat2/udat.h>

#include <dapple/api/dispatch.h>
#include <dapple/api/provider.h>

#endif
