// The extension operations that need no open adapter.
#include <dapple/diagnostics.h>
#include <dapple/mem.h>
#include <dat2/dat_ib_extensions.h>

#include <vector>

#include "base/cancellation.h"
#include "base/failure.h"
#include "dapl/adapter/provider.h"
#include "providers/shm/module.h"
#include "registry/conf.h"
#include "registry/last_failure.h"
#include "registry/libraries.h"
#include "registry/registry.h"

namespace dapple::registry {
namespace {

static_assert(DAPPLE_CONF_REFUSED == static_cast<int>(Conf::State::refused));
static_assert(DAPPLE_LINE_MALFORMED == static_cast<int>(Line::Use::malformed));

// The adapter stays open until close-query, because the attributes point into it.
DAT_RETURN open_query(va_list arguments) {
  const auto* name = va_arg(arguments, const char*);
  auto* handle = va_arg(arguments, DAT_HANDLE*);
  const auto ia_mask = va_arg(arguments, DAT_IA_ATTR_MASK);
  auto* ia_attr = va_arg(arguments, DAT_IA_ATTR*);
  const auto provider_mask = va_arg(arguments, DAT_PROVIDER_ATTR_MASK);
  auto* provider_attr = va_arg(arguments, DAT_PROVIDER_ATTR*);
  if (handle == nullptr) return invalid_argument(2);

  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  if (const DAT_RETURN code = open(name, 2, 0, false, {1, &async_evd, &ia}); code != DAT_SUCCESS) return code;
  const DAT_PROVIDER* foreign = foreign_table_of(ia);
  const DAT_IA_QUERY_FUNC query = (foreign != nullptr ? *foreign : provider_table).ia_query_func;
  const DAT_RETURN code = query != nullptr
                              ? query(ia, nullptr, ia_mask, ia_attr, provider_mask, provider_attr)
                              : error(DAT_NOT_IMPLEMENTED);
  if (code == DAT_SUCCESS) {
    *handle = ia;
  } else {
    close(ia, DAT_CLOSE_ABRUPT_FLAG);
  }
  return code;
}

DAT_RETURN mem_alloc(va_list arguments) {
  const auto size = va_arg(arguments, size_t);
  auto* memory = va_arg(arguments, void**);
  if (size == 0) return invalid_argument(1);
  if (memory == nullptr) return invalid_argument(2);
  *memory = shm::allocate_mappable(size);
  return DAT_SUCCESS;
}

DAT_RETURN mem_free(va_list arguments) {
  void* memory = va_arg(arguments, void*);
  return memory == nullptr || shm::free_mappable(memory) ? bare(DAT_SUCCESS) : invalid_argument(1);
}

DAPPLE_FAILURE view_of(const Failure& failure) {
  return {name_of(failure.step()), failure.what(), failure.remedy().c_str()};
}

DAT_RETURN open_failure(va_list arguments) {
  auto* result = va_arg(arguments, DAPPLE_FAILURE*);
  if (result == nullptr) return invalid_argument(1);
  const Failure* failure = last_failure();
  if (failure == nullptr) return error(DAT_QUEUE_EMPTY);
  *result = view_of(*failure);
  return DAT_SUCCESS;
}

void lend(const Conf& conf, DAPPLE_CONF_READER reader, void* context) {
  std::vector<DAPPLE_CONF_LINE> lines;
  lines.reserve(conf.lines.size());
  for (const Line& line : conf.lines) {
    lines.push_back({line.number, static_cast<DAPPLE_LINE_USE>(line.use), line.key.info(),
                     line.library.c_str(), line.instance_data.c_str(), line.diagnosis.c_str(),
                     is_foreign(line.library) ? DAT_TRUE : DAT_FALSE});
  }
  const DAPPLE_FAILURE problem = conf.problem ? view_of(*conf.problem) : DAPPLE_FAILURE{};
  const DAPPLE_CONF view{conf.path.c_str(), static_cast<DAPPLE_CONF_STATE>(conf.state),
                         conf.problem ? &problem : nullptr, lines.size(), lines.data()};
  reader(&view, context);
}

template <bool all>
DAT_RETURN lend_confs(va_list arguments) {
  const auto api_major = va_arg(arguments, DAT_UINT32);
  const auto reader = va_arg(arguments, DAPPLE_CONF_READER);
  void* context = va_arg(arguments, void*);
  if (reader == nullptr) return invalid_argument(2);
  for (const Conf& conf : all ? read_confs(api_major) : std::vector{read_conf(api_major)})
    lend(conf, reader, context);
  return DAT_SUCCESS;
}

}  // namespace

std::optional<DAT_RETURN> extension(DAT_HANDLE handle, DAT_EXTENDED_OP operation, va_list arguments) {
  const auto run = [&](DAT_RETURN (*body)(va_list)) {
    const NoCancellation no_cancellation;
    return guarded([&] { return body(arguments); });
  };
  switch (operation) {
    case DAT_IB_OPEN_QUERY_OP: return run(open_query);
    case DAT_IB_CLOSE_QUERY_OP: return close(handle, DAT_CLOSE_ABRUPT_FLAG);
    case DAPPLE_MEM_ALLOC_OP: return run(mem_alloc);
    case DAPPLE_MEM_FREE_OP: return run(mem_free);
    case DAPPLE_OPEN_FAILURE_OP: return run(open_failure);
    case DAPPLE_READ_CONF_OP: return run(lend_confs<false>);
    case DAPPLE_READ_ALL_CONFS_OP: return run(lend_confs<true>);
    default: return std::nullopt;
  }
}

}  // namespace dapple::registry
