/* Integer and address types. */
#ifndef _DAT_PLATFORM_SPECIFIC_H_
#define _DAT_PLATFORM_SPECIFIC_H_

#include <dat2/udat_config.h>

#include <dapple/api/platform.h>

#endif
