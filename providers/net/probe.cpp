#include "providers/net/probe.h"

#include "base/memory.h"
#include "dapl/transport/probe.h"

namespace dapple::net {
namespace {

using namespace std::chrono_literals;

constexpr auto answer_lifetime = 4us;
constexpr auto refresh_interval = 1500ns;
constexpr auto conversation_gap = 200us;

uint64_t page_of(uint64_t address) noexcept {
  constexpr uint64_t smallest_page = 4096;
  return address / smallest_page;
}

}  // namespace

bool WriteProbe::writable(Grant& grant, uint64_t address, uint64_t length) noexcept {
  const auto ask = [&] { return passes(Probe::whole, grant.probed, address, length, true); };
  const uint64_t page = page_of(address);
  if (length == 0 || page != page_of(address + length - 1)) return ask();
  if (!knows(page, answer_lifetime)) {
    if (!ask()) return false;
    vouch(address);
  }
  const uint64_t onward = address + (address - last_);
  expected_ = within(onward - grant.extent.address, 1, grant.extent.length) ? onward : address;
  last_ = address;
  written_ = now_;
  return true;
}

void WriteProbe::vouch(uint64_t address) noexcept {
  known_page_ = page_of(address);
  asked_ = now_;
}

void WriteProbe::refresh(Clock::time_point now) noexcept {
  now_ = now;
  if (expected_ == 0 || knows(page_of(expected_), refresh_interval)) return;
  if (now - written_ > conversation_gap || !is_accessible(expected_, 1, true)) return forget();
  vouch(expected_);
}

}  // namespace dapple::net
