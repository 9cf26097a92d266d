#include "dat/core.h"

#include <link.h>

#include <array>
#include <cstring>
#include <span>

#include "dapl/adapter/provider.h"

// The libraries export only DAT's symbols, so they find each other by an ELF note. It holds the distance to
// this pointer, which is null until the library has chosen its core.
extern "C" {
[[gnu::used, gnu::visibility("hidden")]] const dapple::Core* dapple_chosen_core = nullptr;
}
asm(R"(
  .pushsection .note.dapple, "a", %note
  .balign 4
  .long 8, 4, 1
  .ascii "Dapple\0\0"
  .long dapple_chosen_core - .
  .popsection
)");

namespace dapple {

constinit Core core{DAPPLE_VERSION_MAJOR * 1000 + DAPPLE_VERSION_MINOR,
                    &provider_table,
                    &registry::foreign_adapters,
                    registry::foreign_table_of,
                    registry::open,
                    registry::close,
                    registry::list,
                    registry::add_provider,
                    registry::remove_provider,
                    registry::providers_related,
                    registry::extension};

namespace {

struct NoteStart {
  Elf64_Nhdr header{8, 4, 1};
  std::array<char, 8> name{"Dapple"};
};

// Null unless the segment holds the note of a library that has chosen.
const Core* core_noted_in(const char* segment, size_t size) {
  constexpr NoteStart start;
  int32_t distance = 0;
  if (size < sizeof start + sizeof distance) return nullptr;
  const void* note = memmem(segment, size - sizeof distance, &start, sizeof start);
  if (note == nullptr) return nullptr;
  const char* field = static_cast<const char*>(note) + sizeof start;
  std::memcpy(&distance, field, sizeof distance);
  return *reinterpret_cast<const Core* const*>(field + distance);
}

int adopt_core_of(dl_phdr_info* object, size_t /*size*/, void* /*context*/) {
  for (const Elf64_Phdr& segment : std::span{object->dlpi_phdr, object->dlpi_phnum}) {
    if (segment.p_type != PT_NOTE) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* start = reinterpret_cast<const char*>(object->dlpi_addr + segment.p_vaddr);
    const Core* other = core_noted_in(start, segment.p_memsz);
    if (other == nullptr || other->release != core.release) continue;
    core = *other;
    return 1;
  }
  return 0;
}

// The dynamic linker runs one library's constructors at a time, and unloads neither library.
[[gnu::constructor]] void choose_core() {
  dl_iterate_phdr(adopt_core_of, nullptr);
  dapple_chosen_core = &core;
}

}  // namespace
}  // namespace dapple
