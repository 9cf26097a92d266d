/* What Dapple uses and a C library before glibc 2.35, or the headers of Linux 3.10, may lack. A build for
 * such a library includes this in every file, and searches this folder first. */
#pragma once

#ifndef _GNU_SOURCE
#define _GNU_SOURCE 1
#endif

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __x86_64__
#define DAPPLE_CALL_NUMBER(x86_64, generic) x86_64
#else
#define DAPPLE_CALL_NUMBER(x86_64, generic) generic
#endif
#undef SYS_sched_setattr
#undef SYS_sched_getattr
#undef SYS_seccomp
#undef SYS_getrandom
#undef SYS_memfd_create
#undef SYS_membarrier
#define SYS_sched_setattr DAPPLE_CALL_NUMBER(314, 274)
#define SYS_sched_getattr DAPPLE_CALL_NUMBER(315, 275)
#define SYS_seccomp DAPPLE_CALL_NUMBER(317, 277)
#define SYS_getrandom DAPPLE_CALL_NUMBER(318, 278)
#define SYS_memfd_create DAPPLE_CALL_NUMBER(319, 279)
#define SYS_membarrier DAPPLE_CALL_NUMBER(324, 283)

#ifndef IP_BIND_ADDRESS_NO_PORT
#define IP_BIND_ADDRESS_NO_PORT 24
#endif

#ifndef MFD_CLOEXEC
#define MFD_CLOEXEC 1U
#define MFD_ALLOW_SEALING 2U
#endif
#ifndef F_ADD_SEALS
#define F_ADD_SEALS 1033
#define F_GET_SEALS 1034
#define F_SEAL_SEAL 1
#define F_SEAL_SHRINK 2
#define F_SEAL_GROW 4
#define F_SEAL_WRITE 8
#endif

__BEGIN_DECLS
#if !__GLIBC_PREREQ(2, 25)
int getentropy(void* bytes, size_t count);
ssize_t getrandom(void* bytes, size_t count, unsigned flags);
#endif
#if !__GLIBC_PREREQ(2, 27)
int memfd_create(const char* name, unsigned flags) __THROW;
#endif
#if !__GLIBC_PREREQ(2, 30)
pid_t gettid(void) __THROW;
#endif
__END_DECLS
