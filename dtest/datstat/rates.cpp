#include "dtest/datstat/rates.h"

#include <utility>

#include "dtest/datstat/words.h"

namespace dapple::datstat {
namespace {

// A client may have reset its counters.
Rate rate_between(const record::Traffic& before, const record::Traffic& after, double seconds) {
  const auto rate = [&](uint64_t from, uint64_t to) {
    return static_cast<double>(to >= from ? to - from : to) / seconds;
  };
  return {rate(before.operations, after.operations), rate(before.bytes, after.bytes)};
}

}  // namespace

std::vector<ProcessRates> RateMeter::update(const Host& host) {
  const auto earlier = std::exchange(readings_, {});
  std::vector<ProcessRates> all;
  for (const Process* process : host.shown()) {
    if (process->adapters.empty()) continue;
    ProcessRates& rates = all.emplace_back(ProcessRates{process});
    for (const Adapter& adapter : process->adapters) {
      // Samples may come more seldom than looks. The last rates then stand, unless no more samples will come.
      const bool is_current = adapter.live || process->state != Process::State::running;
      const Stamp taken_at =
          is_current ? process->now : process->now - process->age_of(adapter.header.sampled_at);
      for (const Endpoint& endpoint : adapter.endpoints) {
        Reading now{taken_at, {endpoint.sent(), endpoint.received(), endpoint.slow()}, {}};
        const auto before = earlier.find({process->id, endpoint.handle});
        for (size_t index = 0; before != earlier.end() && index < now.rates.size(); ++index) {
          const double seconds = static_cast<double>(taken_at - before->second.taken_at) / second;
          now.rates[index] = seconds > 0
                                 ? rate_between(before->second.totals[index], now.totals[index], seconds)
                                 : before->second.rates[index];
        }
        readings_.insert({{process->id, endpoint.handle}, now});
        const auto& [sent, received, slow] = now.rates;
        rates.sent += sent;
        rates.received += received;
        rates.slow += slow;
        rates.unfinished_requests += endpoint.unfinished_requests();
        if (sent.messages > 0) rates.sent_to[endpoint.peer != nullptr ? endpoint.peer->id : 0] += sent;
      }
    }
  }
  std::ranges::stable_sort(all, std::greater{},
                           [](const ProcessRates& each) { return each.sent.bytes + each.received.bytes; });
  return all;
}

}  // namespace dapple::datstat
