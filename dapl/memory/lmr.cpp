#include "dapl/memory/lmr.h"

#include <cinttypes>
#include <cstdio>

#include "base/memory.h"
#include "dapl/objects/api.h"
#include "dapl/objects/control.h"

namespace dapple {

Lmr::Lmr(Ia& ia, Pz& pz, const Extent& extent, DAT_MEM_TYPE memory_type, DAT_REGION_DESCRIPTION description)
    : Object{ia, type},
      pz_{&pz},
      given_rights_{extent.rights},
      memory_type_{memory_type},
      description_{description} {
  if (memory_type == DAT_MEM_TYPE_SHARED_VIRTUAL) {
    std::memcpy(cookie_, description.for_shared_memory.shared_memory_id, sizeof cookie_);
    description_.for_shared_memory.shared_memory_id = &cookie_;
  }
  entry_->length = extent.length;
  entry_->rights = extent.rights;
  grant_.extent = extent;
  grant_.extent.rights |= local_read;
  grant_.zone = pz.number();
  grant_.publication = pz.zone()->publish(grant_);
  const KeyTable::Guard guard{ia.keys()};
  ia.keys().add_region(grant_);
}

Lmr::~Lmr() {
  {
    const KeyTable::Guard guard{ia().keys()};
    ia().keys().end_region(grant_);
  }
  grant_.publication.reset();
  ia().quiesce();
}

bool Lmr::has_bindings() const noexcept {
  const KeyTable::Guard guard{ia().keys()};
  return grant_.bindings != 0;
}

DAT_LMR_PARAM Lmr::describe() const noexcept {
  return {.ia_handle = ia().handle(),
          .mem_type = memory_type_,
          .region_desc = description_,
          .length = grant_.extent.length,
          .pz_handle = pz_.handle(),
          .mem_priv = static_cast<DAT_MEM_PRIV_FLAGS>(given_rights_),
          .va_type = grant_.extent.zero_based() ? DAT_VA_TYPE_ZB : DAT_VA_TYPE_VA,
          .lmr_context = grant_.key,
          .rmr_context = grant_.remote_key,
          .registered_size = grant_.extent.length,
          .registered_address = grant_.extent.address};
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
    Lmr* original = ia.find<Lmr>(description.for_lmr_handle);
    if (original == nullptr) return invalid_handle(Lmr::role);
    extent.address = original->grant().extent.address;
    extent.length = original->grant().extent.length;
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
  return control<Ia>(ia_handle, [&](Ia& ia) -> DAT_RETURN {
    if (count != 0 && segments == nullptr) return invalid_argument(2);
    if (count > INT32_MAX) return invalid_argument(3);
    const KeyTable::Guard guard{ia.keys()};
    for (const Segment& segment : std::span{segments, count}) {
      if (segment.segment_length == 0) continue;
      const Grant* region = ia.keys().region(segment.lmr_context);
      if (region == nullptr || !region->extent.holds(segment.virtual_address, segment.segment_length)) {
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
    Extent extent{.address = 0, .length = length, .rights = rights};
    if (const DAT_RETURN refusal = find_memory(ia, memory_type, description, extent)) return refusal;
    if ((extent.rights & ~known_rights) != 0) return invalid_argument(6);
    if (va_type != DAT_VA_TYPE_VA && va_type != DAT_VA_TYPE_ZB) return invalid_argument(7);
    if (handle == nullptr) return invalid_argument(8);
    if (va_type == DAT_VA_TYPE_ZB) extent.shift = extent.address;
    if (extent.zero_based() && !ia.info().zero_based) return error(DAT_MODEL_NOT_SUPPORTED);
    if (ia.count(Lmr::type) >= ia.info().max_regions) return out_of(DAT_RESOURCE_MEMORY_REGION);

    Lmr& lmr = ia.create<Lmr>(*pz, extent, memory_type, description);
    *handle = lmr.handle();
    give(local_key, lmr.grant().key);
    give(remote_key, lmr.grant().remote_key);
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
    if (lmr.has_bindings()) return bare(DAT_INVALID_STATE);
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
