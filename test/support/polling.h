// dapple-shm has quicker routes between two sides that poll, and takes some only once a connection has been
// busy. A short test in one thread would never reach them. These bring that state about, and leave no event.
#pragma once

#include "test/support/side.h"

namespace dapple::test {

// Enough to count as polling for the next few milliseconds.
inline constexpr int few_polls = 10;
inline constexpr int calls_for_bias = 1030;

// Takes the EVD's lock often enough to have it biased to this thread.
void earn_bias(DAT_EVD_HANDLE evd);

// The EVD must not be full. One that has a CNO is left alone, because this would swallow its triggers.
void poll_without_taking(DAT_EVD_HANDLE evd, int count = few_polls, Where where = {});

// After the first, a post no longer waits for the target. After the second, neither side fences.
inline constexpr int writes_for_trust = 40;
inline constexpr int exchanges_for_streaming = 1100;

// Has the target's polls carry out about that many small writes. The initiator's queue must be idle.
void serve_writes(const Endpoint& initiator, const Endpoint& target, int count, Where where = {});
// The same for a target in another process. They change its `word`.
void serve_writes(const Endpoint& initiator, DAT_RMR_TRIPLET word, const std::function<void()>& poll_target,
                  int count, Where where = {});

// The rest is for `connect` and the posts of Endpoint, and adds nothing unless `polls_around_posts`.
void warm_up_connection(const Endpoint& one, const Endpoint& other, Where where);
void poll_before_post(const Endpoint& initiator);
void poll_after_post(const Endpoint& initiator);

template <class Post>
DAT_RETURN post_between_polls(const Endpoint& initiator, Post post) {
  if (!polls_around_posts()) return post();
  poll_before_post(initiator);
  const DAT_RETURN code = post();
  poll_after_post(initiator);
  return code;
}

}  // namespace dapple::test
