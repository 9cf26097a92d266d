/* When preloaded, hides from dlsym the functions that came after RHEL 7's rdma-core 22, and one just before
 * it. */
#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

#ifdef __x86_64__
#define FIRST_VERSION "GLIBC_2.2.5"
#else
#define FIRST_VERSION "GLIBC_2.17"
#endif

void* dlsym(void* handle, const char* name) {
  static const char* const newer[] = {"_ibv_query_gid_table", "ibv_get_pkey_index", "ibv_qp_to_qp_ex",
                                      "ibv_reg_mr_iova2",     "rdma_establish",     "rdma_init_qp_attr"};
  for (size_t i = 0; i < sizeof newer / sizeof *newer; ++i) {
    if (strcmp(name, newer[i]) == 0) return NULL;
  }
  return ((void* (*)(void*, const char*))dlvsym(RTLD_NEXT, "dlsym", FIRST_VERSION))(handle, name);
}
