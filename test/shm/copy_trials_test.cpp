// How the method for long copies is chosen, given made-up times.
#include "providers/shm/copy_trials.h"

#include <gtest/gtest.h>

namespace dapple::shm {
namespace {

// Runs up to the end of the next trials. A time of zero stands for a trial that could not be timed.
void hold_trials(CopyContest& contest, std::array<float, 3> times) {
  std::optional<CopyMethod> method;
  for (int transfers = 0; transfers < 100'000 && !method; ++transfers) method = contest.next_trial();
  ASSERT_TRUE(method);
  // The first of each is slow, as if its pages had to be faulted in.
  for (std::array<float, 3> delay{300, 200, 100}; method; method = contest.next_trial()) {
    const auto index = static_cast<size_t>(*method);
    if (times[index] != 0) contest.record(*method, times[index] + std::exchange(delay[index], 0));
  }
}

TEST(CopyContests, AreWonByTheBestTimeOfTheLatestTrials) {
  CopyContest contest;
  hold_trials(contest, {3, 1, 2});
  EXPECT_EQ(contest.winner(), CopyMethod::ring_at_once);
  hold_trials(contest, {6, 5, 4});
  EXPECT_EQ(contest.winner(), CopyMethod::halves);
  hold_trials(contest, {0, 0, 0});
  EXPECT_EQ(contest.winner(), CopyMethod::halves);
  hold_trials(contest, {7, 8, 0});
  EXPECT_EQ(contest.winner(), CopyMethod::ring_in_steps);
}

}  // namespace
}  // namespace dapple::shm
