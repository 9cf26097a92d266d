#pragma once

#if __GLIBC_PREREQ(2, 25)
#include_next <sys/random.h>
#else
#define GRND_NONBLOCK 1 /* additions.h declares the functions. */
#endif
