#include "test/soak/script.h"

#include <algorithm>
#include <cstring>

#include "test/support/settings.h"

namespace dapple::test::soak {
namespace {

// On either side of the sizes at which the transports change their ways.
constexpr std::array<uint32_t, 12> longest_transfers{16,     100,    120,    120,     600,     9000,
                                                     20'000, 40'000, 70'000, 140'000, 300'000, 2'200'000};
constexpr uint32_t most_exposed = longest_transfers.back() + 64;

// All data is cut from the same noise in every process.
Bytes noise(Random& random, size_t length) {
  static const std::vector<uint64_t> words = [] {
    std::vector<uint64_t> made(most_exposed / sizeof(uint64_t) + 8192);
    Random source{0};
    for (uint64_t& word : made) word = source.next();
    return made;
  }();
  const auto spare = static_cast<uint32_t>(words.size() * sizeof(uint64_t) - length);
  return {reinterpret_cast<const uint8_t*>(words.data()) + random.below(spare), length};
}

Step random_step(Random& random, const Script& script, Step::Kind favourite) {
  Step step;
  step.kind = random.below(2) == 0 ? favourite : static_cast<Step::Kind>(random.below(6));
  const auto longest = static_cast<uint32_t>(script.longest);
  const uint32_t bound = random.below(3) == 0 ? std::min(longest, 128U) : longest;
  step.data = noise(random, step.is_atomic() ? sizeof(uint64_t) : random.below(bound + 1));
  step.offset = random.below(static_cast<uint32_t>(script.exposed.size() - step.data.size() + 1));
  if (step.is_atomic()) step.offset -= step.offset % sizeof(uint64_t);
  if (!step.is_atomic() && step.data.size() >= 3 && random.below(4) == 0) step.segments = 2 + random.below(2);
  return step;
}

Part random_part(Random& random, const Script& script) {
  Part part;
  part.window = 1 + random.below(script.longest > 100'000 ? 3 : 16);
  part.mood = static_cast<Part::Mood>(random.below(3));
  part.has_mappable_memory = random.below(4) == 0;
  part.has_shared_queue = random.below(6) == 0;

  // Some are long enough for a lock to be biased and a target to be trusted.
  const int most = scaled(script.longest > 100'000 ? 12 : script.longest > 1000 ? 100 : 400, 4);
  const bool is_long = script.longest <= 120 && part.mood != Part::Mood::naps && random.below(4) == 0;
  const size_t count = random.below(static_cast<uint32_t>(most * (is_long ? 10 : 1)));
  const auto favourite = static_cast<Step::Kind>(random.below(4));
  for (size_t index = 1; index <= count; ++index) {
    Step& step = part.steps.emplace_back(random_step(random, script, favourite));
    // Every window must hold a step that will be reported.
    step.is_suppressed = index % part.window != 0 && index != count && random.below(3) == 0 &&
                         !(step.kind == Step::Kind::read && writes_pass_reads());
  }
  part.steps.emplace_back();
  if (random.below(8) == 0) part.mischief = static_cast<Part::Mischief>(1 + random.below(3));
  part.mischief_after = random.below(static_cast<uint32_t>(part.steps.size()));
  return part;
}

}  // namespace

bool writes_pass_reads() {
  static const bool value = !is_own_transport() && std::string{adapter_name()} != "dapple-fabric";
  return value;
}

std::string Step::describe() const {
  constexpr std::array names{"send", "write",         "write with immediate data",
                             "read", "fetch-and-add", "compare-and-swap"};
  return std::string{is_suppressed ? "suppressed " : ""} + names.at(static_cast<size_t>(kind)) + " of " +
         std::to_string(data.size());
}

uint64_t Step::operand() const {
  uint64_t value = 0;
  if (!data.empty()) std::memcpy(&value, data.data(), std::min(data.size(), sizeof value));
  return value;
}

std::vector<uint8_t> Step::apply(std::vector<uint8_t>& model) const {
  uint8_t* const target = model.data() + offset;
  std::vector<uint8_t> fetched(target, target + (fetches() ? data.size() : 0));
  if (kind == Kind::write || kind == Kind::write_immediate) {
    std::ranges::copy(data, target);
  } else if (is_atomic()) {
    uint64_t word = 0;
    std::memcpy(&word, target, sizeof word);
    word = kind == Kind::fetch_add ? word + operand() : comparand(word) == word ? operand() : word;
    std::memcpy(target, &word, sizeof word);
  }
  return fetched;
}

Script::Script(uint64_t seed) {
  Random random{seed};
  const auto choices = static_cast<uint32_t>(longest_transfers.size() - (scaled(100) < 100 ? 1 : 0));
  longest = longest_transfers.at(random.below(choices));
  exposed = noise(random, longest + 64);
  for (Part& part : parts) part = random_part(random, *this);
}

bool Script::has_mischief() const {
  return std::ranges::any_of(parts, [](const Part& part) { return part.mischief != Part::Mischief::none; });
}

}  // namespace dapple::test::soak
