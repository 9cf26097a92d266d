/* Loads a DAT library as MPI libraries do, privately and by path, and opens adapters with it.
 *
 *   registry-loader LIBRARY MAJOR MINOR ADAPTER...
 *
 * Prints each adapter's return code, or with no adapter the listed names, and then which transport libraries
 * were loaded. */
#include <dat2/dat_registry.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

static void list(void* library) {
  enum { capacity = 8 };
  DAT_PROVIDER_INFO infos[capacity];
  DAT_PROVIDER_INFO* pointers[capacity];
  DAT_COUNT count = 0;
  for (int i = 0; i < capacity; ++i) pointers[i] = &infos[i];
  ((__typeof__(&dat_registry_list_providers))dlsym(library, "dat_registry_list_providers"))(capacity, &count,
                                                                                            pointers);
  for (int i = 0; i < count; ++i) printf("%s ", infos[i].ia_name);
}

int main(int argc, char** argv) {
  void* library = argc > 3 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
  if (library == NULL || chdir("/") != 0) {
    fprintf(stderr, "registry-loader: %s\n", argc > 3 ? dlerror() : "too few arguments");
    return 1;
  }
  const DAT_IA_OPENV_FUNC ia_open = (DAT_IA_OPENV_FUNC)dlsym(library, "dat_ia_openv");
  const DAT_UINT32 major = (DAT_UINT32)strtoul(argv[2], NULL, 10);
  const DAT_UINT32 minor = (DAT_UINT32)strtoul(argv[3], NULL, 10);
  for (int i = 4; i < argc; ++i) {
    DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
    DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
    printf("%s=%x ", argv[i], ia_open(argv[i], 8, &async_evd, &ia, major, minor, DAT_FALSE));
  }
  if (argc == 4) list(library);
  if (dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD) != NULL) printf("libibverbs ");
  if (dlopen("libfabric.so.1", RTLD_LAZY | RTLD_NOLOAD) != NULL) printf("libfabric ");
  printf("done\n");
  /* The adapters are still open, and their threads running. */
  return dlclose(library);
}
