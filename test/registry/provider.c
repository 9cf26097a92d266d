/* A provider that is not Dapple's, built for each version of DAT. Like stock's, it links to nothing and
 * imports the registry's functions. Its instance data says how it behaves:
 *
 *   no-register, fail-open   fails at that step
 *   related, unrelated       its answer about high availability
 */
#ifdef FOR_DAT_1_2
#include <dat/dat_registry.h>
#else
#include <dat2/dat_registry.h>
#endif

#include <stdlib.h>
#include <string.h>

DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE ia, DAT_IA_HANDLE* result);

typedef struct Provider {
  DAT_PROVIDER table;
  DAT_PROVIDER_INFO info;
  char instance_data[64];
  struct Provider* next;
} Provider;

typedef struct Adapter {
  Provider* provider;
} Adapter;

/* The tests read these. The registry calls init and fini one at a time. */
int provider_inits;
int provider_finis;

/* Entries are never unlinked, so that opening can search the list without a lock. */
static Provider* _Atomic providers;

static Provider* find(const char* name) {
  Provider* provider = providers;
  while (strcmp(provider->info.ia_name, name) != 0) provider = provider->next;
  return provider;
}

static DAT_RETURN ia_open(DAT_NAME_PTR name, DAT_COUNT length, DAT_EVD_HANDLE* async_evd, DAT_IA_HANDLE* ia) {
  Provider* provider = find(name);
  (void)length;
  (void)async_evd;
  if (strcmp(provider->instance_data, "fail-open") == 0) return DAT_INTERNAL_ERROR;
  Adapter* adapter = malloc(sizeof *adapter);
  adapter->provider = provider;
  *ia = adapter;
  return DAT_SUCCESS;
}

static DAT_RETURN ia_close(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags) {
  if (flags == DAT_CLOSE_GRACEFUL_FLAG)
    return DAT_CLASS_ERROR | DAT_INVALID_STATE | DAT_INVALID_STATE_IA_IN_USE;
  free(ia);
  return DAT_SUCCESS;
}

static DAT_RETURN ia_query(DAT_IA_HANDLE ia, DAT_EVD_HANDLE* async_evd, DAT_IA_ATTR_MASK ia_mask,
                           DAT_IA_ATTR* ia_attr, DAT_PROVIDER_ATTR_MASK provider_mask,
                           DAT_PROVIDER_ATTR* provider_attr) {
  (void)ia_mask;
  (void)provider_mask;
  (void)provider_attr;
  memset(ia_attr, 0, sizeof *ia_attr);
  memcpy(ia_attr->adapter_name, ((Adapter*)ia)->provider->instance_data, 64);
  ia_attr->max_rdma_size = 12345;
  return async_evd != NULL ? dats_get_ia_handle(ia, async_evd) : DAT_SUCCESS;
}

static DAT_RETURN get_handle_type(DAT_HANDLE handle, DAT_HANDLE_TYPE* type) {
  (void)handle;
  *type = DAT_HANDLE_TYPE_IA;
  return DAT_SUCCESS;
}

#if DAT_VERSION_MAJOR >= 2
static DAT_RETURN ha_related(DAT_IA_HANDLE ia, DAT_NAME_PTR other, DAT_BOOLEAN* related) {
  const char* answer = ((Adapter*)ia)->provider->instance_data;
  (void)other;
  *related = strcmp(answer, "related") == 0 ? DAT_TRUE : DAT_FALSE;
  return strstr(answer, "related") != NULL ? DAT_SUCCESS : DAT_MODEL_NOT_SUPPORTED;
}

static DAT_RETURN add_argument(DAT_HANDLE handle, DAT_EXTENDED_OP operation, va_list arguments) {
  (void)handle;
  return (DAT_RETURN)(operation + va_arg(arguments, int));
}
#endif

void dat_provider_init(const DAT_PROVIDER_INFO* info, const char* instance_data) {
  if (strcmp(instance_data, "no-register") == 0) return;
  Provider* provider = calloc(1, sizeof *provider);
  provider->info = *info;
  snprintf(provider->instance_data, sizeof provider->instance_data, "%s", instance_data);
  provider->table.ia_open_func = ia_open;
  provider->table.ia_close_func = ia_close;
  provider->table.ia_query_func = ia_query;
  provider->table.get_handle_type_func = get_handle_type;
#if DAT_VERSION_MAJOR >= 2
  provider->table.ia_ha_related_func = ha_related;
  provider->table.handle_extendedop_func = add_argument;
#endif
  provider->next = providers;
  providers = provider;
  if (dat_registry_add_provider(&provider->table, info) == DAT_SUCCESS) ++provider_inits;
}

void dat_provider_fini(const DAT_PROVIDER_INFO* info) {
  if (dat_registry_remove_provider(&find(info->ia_name)->table, info) == DAT_SUCCESS) ++provider_finis;
}
