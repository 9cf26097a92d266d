#include "providers/shm/adapter_mapping.h"

namespace dapple::shm {
namespace {

constexpr uint32_t boards_on_shelf = 256;
constexpr size_t shelf_size = boards_on_shelf * sizeof(Board);
static_assert(shelf_size % largest_page == 0 && board_count % boards_on_shelf == 0);

constexpr size_t start_of_shelf(uint32_t shelf) {
  return offsetof(AdapterSegment, boards) + shelf * shelf_size;
}

}  // namespace

AdapterMapping::AdapterMapping(const Fd& file)
    : front_{file, sizeof(AdapterSegment), Mapping::Part{0, start_of_shelf(1)}} {}

void AdapterMapping::map_board(const Fd& file, uint32_t index) {
  const uint32_t shelf = index / boards_on_shelf;
  if (shelf != 0)
    shelves_.try_emplace(shelf, file, sizeof(AdapterSegment),
                         Mapping::Part{start_of_shelf(shelf), shelf_size});
}

Board& AdapterMapping::board(uint32_t index) const noexcept {
  if (index < boards_on_shelf) return segment().boards[index];
  return shelves_.find(index / boards_on_shelf)
      ->second.as<std::array<Board, boards_on_shelf>>()[index % boards_on_shelf];
}

}  // namespace dapple::shm
