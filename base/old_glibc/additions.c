#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#ifdef __x86_64__
#include <sys/rseq.h>

ptrdiff_t dapple_rseq_offset;
unsigned dapple_rseq_size;

/* The C library that the program runs on may be newer, and have registered restartable sequences. */
__attribute__((constructor)) static void find_restartable_sequences(void) {
  const ptrdiff_t* offset = dlsym(RTLD_DEFAULT, "__rseq_offset");
  const unsigned* size = dlsym(RTLD_DEFAULT, "__rseq_size");
  if (offset == NULL || size == NULL) {
    dlerror();
    return;
  }
  dapple_rseq_offset = *offset;
  dapple_rseq_size = *size;
}
#endif

#if !__GLIBC_PREREQ(2, 25)
ssize_t getrandom(void* bytes, size_t count, unsigned flags) {
  return syscall(SYS_getrandom, bytes, count, flags);
}

/* Up to 256 bytes come whole or not at all. */
int getentropy(void* bytes, size_t count) {
  ssize_t filled = 0;
  do {
    filled = getrandom(bytes, count, 0);
  } while (filled < 0 && errno == EINTR);
  return filled == (ssize_t)count ? 0 : -1;
}

/* For a libsodium that was built on a newer system. */
void __explicit_bzero_chk(void* bytes, size_t count, size_t capacity) {
  if (count > capacity) abort();
  memset(bytes, 0, count);
  __asm__ volatile("" : : "r"(bytes) : "memory");
}
#endif

#if !__GLIBC_PREREQ(2, 27)
int memfd_create(const char* name, unsigned flags) { return (int)syscall(SYS_memfd_create, name, flags); }
#endif

#if !__GLIBC_PREREQ(2, 30)
pid_t gettid(void) { return (pid_t)syscall(SYS_gettid); }
#endif
