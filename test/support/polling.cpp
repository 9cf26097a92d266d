#include "test/support/polling.h"

#include <array>
#include <deque>
#include <map>

namespace dapple::test {
namespace {

constexpr int batch_size = 7;
constexpr int posts_to_help = 64;
constexpr DAT_COMPLETION_FLAGS quietly = DAT_COMPLETION_SUPPRESS_FLAG;

// Two words, registered in an endpoint's zone.
class Scratch {
 public:
  Scratch(const Endpoint& endpoint, Where where) {
    const DAT_EP_PARAM parameters = endpoint.query(where);
    ok(dat_lmr_create(parameters.ia_handle, DAT_MEM_TYPE_VIRTUAL, {.for_va = buffer.data}, buffer.size,
                      parameters.pz_handle, as<DAT_MEM_PRIV_FLAGS>(all_rights), DAT_VA_TYPE_VA, &buffer.lmr,
                      &buffer.local_key, &buffer.remote_key, nullptr, nullptr),
       where);
  }
  ~Scratch() { refused(dat_lmr_free(buffer.lmr), DAT_SUCCESS); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  std::array<uint64_t, 2> words{};
  Buffer buffer{reinterpret_cast<uint8_t*>(words.data()), sizeof words};
};

struct Target {
  DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;  // Its polls serve the initiator's requests.
  int posts = 0;
};

// By the initiator's endpoint.
class Targets {
 public:
  void set(DAT_EP_HANDLE initiator, DAT_EVD_HANDLE evd) {
    const std::lock_guard lock{mutex_};
    targets_[initiator] = {evd};
  }
  Target of(DAT_EP_HANDLE initiator) {
    const std::lock_guard lock{mutex_};
    return targets_[initiator];
  }
  Target count_post(DAT_EP_HANDLE initiator) {
    const std::lock_guard lock{mutex_};
    ++targets_[initiator].posts;
    return targets_[initiator];
  }

 private:
  std::mutex mutex_;
  std::map<DAT_EP_HANDLE, Target> targets_;
} targets;

bool has_idle_requests(const Endpoint& endpoint, Where where) {
  DAT_EP_STATE state{};
  DAT_BOOLEAN idle = DAT_FALSE;
  ok(dat_ep_get_status(endpoint.handle, &state, nullptr, &idle), where);
  return idle == DAT_TRUE;
}

class Direction {
 public:
  Direction(const Endpoint& initiator, const Endpoint& target, Where where)
      : initiator_{initiator}, target_{target}, local_{initiator, where}, remote_{target, where} {}

  // Each poll that finds something counts as one exchange. An atomic is sure to wait for it.
  void exchange_a_batch(Where where) const {
    DAT_LMR_TRIPLET old_value = local_.buffer.local();
    DAT_RMR_TRIPLET word = remote_.buffer.remote();
    for (int posts = 0; posts < batch_size; ++posts) {
      ok(dat_ib_post_fetch_and_add(initiator_.handle, 1, &old_value, cookie(0), &word, quietly), where);
      poll_without_taking(target_.receives, 1, where);
    }
    eventually(
        [&] {
          poll_without_taking(initiator_.requests, 2, where);
          return has_idle_requests(initiator_, where);
        },
        where);
  }

 private:
  Endpoint initiator_;
  Endpoint target_;
  Scratch local_;
  Scratch remote_;
};

}  // namespace

// This call takes the lock, is refused, and does nothing else.
void earn_bias(DAT_EVD_HANDLE evd) {
  for (int calls = 0; calls < calls_for_bias; ++calls) dat_evd_post_se(evd, nullptr);
}

// A wait that expires at once keeps its lock throughout, so other threads never see its waiter.
void poll_without_taking(DAT_EVD_HANDLE evd, int count, Where where) {
  DAT_EVD_PARAM parameters{};
  if (dat_evd_query(evd, DAT_EVD_FIELD_ALL, &parameters) != DAT_SUCCESS ||
      parameters.cno_handle != DAT_HANDLE_NULL) {
    return;
  }
  for (int polls = 0; polls < count; ++polls) {
    DAT_EVENT event{};
    DAT_COUNT more = 0;
    require(dat_evd_wait(evd, 0, parameters.evd_qlen, &event, &more) != DAT_SUCCESS, "the EVD is not full",
            where);
  }
}

// Only the target can carry out an atomic, so the initiator cannot take back the writes behind one.
void serve_writes(const Endpoint& initiator, DAT_RMR_TRIPLET word, const std::function<void()>& poll_target,
                  int count, Where where) {
  const Scratch local{initiator, where};
  DAT_LMR_TRIPLET old_value = local.buffer.first(8).local();
  DAT_LMR_TRIPLET data = local.buffer.from(8).local();
  const auto poll_both = [&] {
    poll_target();
    poll_without_taking(initiator.requests, few_polls, where);
    return has_idle_requests(initiator, where);
  };
  poll_both();
  for (int served = 0; served < count; served += batch_size) {
    ok(dat_ib_post_fetch_and_add(initiator.handle, 1, &old_value, cookie(0), &word, quietly), where);
    for (int write = 0; write < batch_size; ++write)
      ok(dat_ep_post_rdma_write(initiator.handle, 1, &data, cookie(0), &word, quietly), where);
    eventually(poll_both, where);
  }
}

void serve_writes(const Endpoint& initiator, const Endpoint& target, int count, Where where) {
  const Scratch remote{target, where};
  const auto poll_target = [&] { poll_without_taking(target.receives, few_polls, where); };
  serve_writes(initiator, remote.buffer.remote(), poll_target, count, where);
}

void warm_up_connection(const Endpoint& one, const Endpoint& other, Where where) {
  if (!polls_around_posts()) return;
  std::deque<Direction> directions;
  for (const auto& [initiator, target] : {std::pair{one, other}, std::pair{other, one}}) {
    targets.set(initiator.handle, target.receives);
    if (initiator.requests == DAT_HANDLE_NULL ||
        initiator.query(where).ep_attr.max_request_dtos <= batch_size) {
      continue;
    }
    serve_writes(initiator, target, writes_for_trust, where);
    directions.emplace_back(initiator, target, where);
  }
  if (sanitized) return;  // The rest would take longer than most tests.
  // They take turns, because a link stops streaming when its target stops polling.
  for (int exchanges = 0; exchanges < exchanges_for_streaming; exchanges += batch_size) {
    for (const Direction& direction : directions) direction.exchange_a_batch(where);
  }
}

// The progress thread takes the bias away after any pause. A test that posts more than a few times earns it.
void poll_before_post(const Endpoint& initiator) {
  const Target target = targets.count_post(initiator.handle);
  for (DAT_EVD_HANDLE evd : {target.evd, initiator.requests}) {
    if (target.posts <= posts_to_help) earn_bias(evd);
    poll_without_taking(evd);
  }
}

void poll_after_post(const Endpoint& initiator) { poll_without_taking(targets.of(initiator.handle).evd); }

}  // namespace dapple::test
