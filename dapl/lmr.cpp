#include "dapl/lmr.h"

#include <cinttypes>
#include <cstdio>

#include "base/memory.h"
#include "dapl/api.h"
#include "dapl/grant.h"
#include "dapl/ia.h"
#include "dapl/rmr.h"

namespace dapple {

Lmr::Lmr(Ia& ia, Pz& pz, const Extent& extent, DAT_MEM_TYPE memory_type, DAT_REGION_DESCRIPTION description)
    : Object{ia, type},
      pz_{&pz},
      extent_{extent},
      given_rights_{extent.rights},
      memory_type_{memory_type},
      description_{description} {
  if (memory_type == DAT_MEM_TYPE_SHARED_VIRTUAL) {
    std::memcpy(cookie_, description.for_shared_memory.shared_memory_id, sizeof cookie_);
    description_.for_shared_memory.shared_memory_id = &cookie_;
  }
  extent_.rights |= local_read;
  region_ = pz.zone()->register_memory(extent_);
  ia.regions[region_->local_key()] = this;
}

Lmr::~Lmr() {
  ia().regions.erase(region_->local_key());
  region_.reset();
  ia().quiesce();
}

DAT_LMR_PARAM Lmr::describe() const noexcept {
  return {.ia_handle = ia().handle(),
          .mem_type = memory_type_,
          .region_desc = description_,
          .length = extent_.length,
          .pz_handle = pz_.handle(),
          .mem_priv = static_cast<DAT_MEM_PRIV_FLAGS>(given_rights_),
          .va_type = extent_.zero_based ? DAT_VA_TYPE_ZB : DAT_VA_TYPE_VA,
          .lmr_context = region_->local_key(),
          .rmr_context = region_->remote_key(),
          .registered_size = extent_.length,
          .registered_address = extent_.address};
}

namespace {

// The range is known to be mapped.
bool is_shared(const Extent& extent) {
  const std::unique_ptr<FILE, int (*)(FILE*)> maps{std::fopen("/proc/self/maps", "re"), std::fclose};
  if (!maps) throw_exhausted("opening /proc/self/maps");
  uint64_t start = 0;
  uint64_t end = 0;
  std::array<char, 5> access{};
  // NOLINTNEXTLINE(*-err34-c,*-unchecked-string-to-number-conversion): the kernel wrote these numbers.
  while (std::fscanf(maps.get(), "%" SCNx64 "-%" SCNx64 " %4s%*[^\n]", &start, &end, access.data()) == 3) {
    if (start < extent.address + extent.length && extent.address < end && access[3] != 's') return false;
  }
  return true;
}

// Fills in the extent's address and length.
DAT_RETURN find_memory(Ia& ia, DAT_MEM_TYPE memory_type, const DAT_REGION_DESCRIPTION& description,
                       Extent& extent) {
  if (memory_type == DAT_MEM_TYPE_LMR) {
    const Lmr* original = ia.find<Lmr>(description.for_lmr_handle);
    if (original == nullptr) return invalid_handle(Lmr::role);
    extent.address = original->extent().address;
    extent.length = original->extent().length;
  } else if (memory_type == DAT_MEM_TYPE_VIRTUAL) {
    extent.address = address_of(description.for_va);
  } else if (memory_type == DAT_MEM_TYPE_SHARED_VIRTUAL) {
    if (description.for_shared_memory.shared_memory_id == nullptr) return invalid_argument(3);
    extent.address = address_of(description.for_shared_memory.virtual_address);
  } else {
    return invalid_argument(2);
  }

  if (extent.address == 0) return invalid_argument(3);
  const bool wraps = extent.address + extent.length < extent.address;
  if (extent.length == 0 || wraps || extent.length > ia.info().max_region_size) return invalid_argument(4);
  if (!is_mapped(extent.address, extent.length)) return invalid_argument(3);
  if (memory_type == DAT_MEM_TYPE_SHARED_VIRTUAL && !is_shared(extent)) return invalid_state(DAT_NO_SUBTYPE);
  return DAT_SUCCESS;
}

template <class T>
void give(T* output, T value) {
  if (output != nullptr) *output = value;
}

// Every adapter is coherent with the processor, so only the arguments matter.
DAT_RETURN synchronize(DAT_IA_HANDLE ia_handle, const DAT_LMR_TRIPLET* segments, DAT_VLEN count) {
  return control<Ia>(ia_handle, [&](const Ia& ia) -> DAT_RETURN {
    if (count != 0 && segments == nullptr) return invalid_argument(2);
    if (count > INT32_MAX) return invalid_argument(3);
    for (const Segment& segment : std::span{segments, count}) {
      if (segment.segment_length == 0) continue;
      const auto found = ia.regions.find(segment.lmr_context);
      if (found == ia.regions.end() ||
          !locate(found->second->extent(), segment.virtual_address, segment.segment_length, 0)) {
        return invalid_argument(2);
      }
    }
    full_fence();
    return DAT_SUCCESS;
  });
}

}  // namespace

DAT_RETURN api::lmr_create(DAT_IA_HANDLE ia_handle, DAT_MEM_TYPE memory_type,
                           DAT_REGION_DESCRIPTION description, DAT_VLEN length, DAT_PZ_HANDLE pz_handle,
                           DAT_MEM_PRIV_FLAGS rights, DAT_VA_TYPE va_type, DAT_LMR_HANDLE* handle,
                           DAT_LMR_CONTEXT* local_key, DAT_RMR_CONTEXT* remote_key, DAT_VLEN* registered_size,
                           DAT_VADDR* registered_address) {
  return control<Ia>(ia_handle, [&](Ia& ia) -> DAT_RETURN {
    Pz* pz = ia.find<Pz>(pz_handle);
    if (pz == nullptr) return invalid_handle(Pz::role);
    Extent extent{.address = 0, .length = length, .rights = rights, .zero_based = va_type == DAT_VA_TYPE_ZB};
    if (const DAT_RETURN refusal = find_memory(ia, memory_type, description, extent)) return refusal;
    if ((extent.rights & ~known_rights) != 0) return invalid_argument(6);
    if (va_type != DAT_VA_TYPE_VA && va_type != DAT_VA_TYPE_ZB) return invalid_argument(7);
    if (handle == nullptr) return invalid_argument(8);
    if (extent.zero_based && !ia.info().zero_based) return error(DAT_MODEL_NOT_SUPPORTED);

    const Lmr& lmr = ia.create<Lmr>(*pz, extent, memory_type, description);
    *handle = lmr.handle();
    give(local_key, lmr.region().local_key());
    give(remote_key, lmr.region().remote_key());
    give(registered_size, extent.length);
    give(registered_address, extent.address);
    return DAT_SUCCESS;
  });
}

DAT_RETURN api::lmr_query(DAT_LMR_HANDLE handle, DAT_LMR_PARAM_MASK /*mask*/, DAT_LMR_PARAM* parameters) {
  return query<Lmr>(handle, parameters);
}

DAT_RETURN api::lmr_free(DAT_LMR_HANDLE handle) {
  return control<Lmr>(handle, [](Lmr& lmr) -> DAT_RETURN {
    if (lmr.in_use()) lmr.ia().for_each<Rmr>([](Rmr& rmr) { rmr.settle(); });
    if (lmr.in_use()) return bare(DAT_INVALID_STATE);
    lmr.ia().destroy(lmr);
    return DAT_SUCCESS;
  });
}

DAT_RETURN api::lmr_sync_rdma_read(DAT_IA_HANDLE ia, const DAT_LMR_TRIPLET* segments, DAT_VLEN count) {
  return synchronize(ia, segments, count);
}

DAT_RETURN api::lmr_sync_rdma_write(DAT_IA_HANDLE ia, const DAT_LMR_TRIPLET* segments, DAT_VLEN count) {
  return synchronize(ia, segments, count);
}

}  // namespace dapple
