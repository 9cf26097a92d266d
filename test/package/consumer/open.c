/* Opens the adapter that is named, and prints the API version that it speaks. */
#include HEADER
#include <stdio.h>

int main(int argc, char** argv) {
  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  DAT_IA_HANDLE ia;
  DAT_PROVIDER_ATTR attr;
  if (argc != 2 || dat_ia_open(argv[1], 8, &async_evd, &ia) != DAT_SUCCESS) return 1;
  if (dat_ia_query(ia, NULL, 0, NULL, DAT_PROVIDER_FIELD_ALL, &attr) != DAT_SUCCESS) return 1;
  printf("DAT %u.%u\n", attr.dapl_version_major, attr.dapl_version_minor);
  return dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG) != DAT_SUCCESS;
}
