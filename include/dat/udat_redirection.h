/* The provider table and the macros that call through it. */
#ifndef _UDAT_REDIRECTION_H_
#define _UDAT_REDIRECTION_H_

#include <dat/dat_registry.h>

#endif
