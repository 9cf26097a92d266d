#include "providers/fabric/probe.h"

#include "base/memory.h"

namespace dapple::fabric {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t smallest_page = 4096;
constexpr auto answer_lifetime = 4us;
constexpr auto refresh_interval = 1500ns;
constexpr auto conversation_gap = 200us;

}  // namespace

bool WriteProbe::writable(uint64_t address, uint64_t length) noexcept {
  const uint64_t page = address / smallest_page;
  if (length == 0 || page != (address + length - 1) / smallest_page)
    return is_accessible(address, length, true);
  if (address_ == 0 || page != address_ / smallest_page || now_ - asked_ >= answer_lifetime) {
    if (!is_accessible(address, length, true)) return false;
    asked_ = now_;
  }
  address_ = address;
  written_ = now_;
  return true;
}

void WriteProbe::refresh() noexcept {
  if (address_ == 0 || now_ - asked_ < refresh_interval) return;
  asked_ = now_;
  if (now_ - written_ > conversation_gap || !is_accessible(address_, 1, true)) forget();
}

}  // namespace dapple::fabric
