#include "test/support/settings.h"

#include <algorithm>
#include <cstdlib>
#include <stdexcept>
#include <string>

namespace dapple::test {
namespace {

uint64_t number(const char* variable, uint64_t otherwise) {
  const char* text = secure_getenv(variable);
  if (text == nullptr || *text == '\0') return otherwise;
  char* end = nullptr;
  const uint64_t value = std::strtoull(text, &end, 0);
  if (*end != '\0' || *text == '-')
    throw std::runtime_error{std::string{variable} + " must be a whole number"};
  return value;
}

}  // namespace

const char* adapter_name() {
  const char* name = secure_getenv("DAPPLE_TEST_IA");
  return name != nullptr && *name != '\0' ? name : "dapple-shm";
}

bool is_own_transport() {
  const std::string name = adapter_name();
  return name == "dapple-shm" || name == "dapple-net";
}

bool is_full_run() { return number("DAPPLE_TEST_FULL", 0) != 0; }

int scaled(int count, int floor) {
  const uint64_t share = static_cast<uint64_t>(count) * number("DAPPLE_TEST_SCALE", 100) / 100;
  return std::max(floor, static_cast<int>(share));
}

int rounds(int brief, int full) { return is_full_run() ? full : scaled(brief, 2); }

bool polls_around_posts() {
  static const bool value = number("DAPPLE_TEST_POLLED", 0) != 0;
  return value;
}

uint64_t seed() { return number("DAPPLE_TEST_SEED", 1); }

std::chrono::seconds patience() {
  static const std::chrono::seconds value{number("DAPPLE_TEST_PATIENCE", 30)};
  return value;
}

std::chrono::seconds soak_time() { return std::chrono::seconds{number("DAPPLE_SOAK_SECONDS", 0)}; }

std::chrono::seconds time_limit() { return is_full_run() ? std::chrono::seconds{0} : 10 * patience(); }

// SplitMix64.
uint64_t Random::next() {
  uint64_t value = state_ += 0x9E3779B97F4A7C15U;
  value = (value ^ (value >> 30U)) * 0xBF58476D1CE4E5B9U;
  value = (value ^ (value >> 27U)) * 0x94D049BB133111EBU;
  return value ^ (value >> 31U);
}

}  // namespace dapple::test
