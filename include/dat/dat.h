/* Another name for <dat/udat.h>: there is no kernel-level API to share declarations with. */
#ifndef _DAT_H_
#define _DAT_H_

#include <dat/udat.h>

#endif
