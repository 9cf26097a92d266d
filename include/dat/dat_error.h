/* Return codes. */
#ifndef _DAT_ERROR_H_
#define _DAT_ERROR_H_

#include <dat/udat_config.h>

#include <dapple/api/errors.h>

#endif
