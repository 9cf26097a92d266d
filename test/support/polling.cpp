#include "test/support/polling.h"

#include <array>
#include <map>

namespace dapple::test {
namespace {

constexpr int writes_in_a_batch = 7;
constexpr int posts_to_help = 16;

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

}  // namespace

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
  const auto settle = [&] {
    poll_target();
    poll_without_taking(initiator.requests, few_polls, where);
    return has_idle_requests(initiator, where);
  };
  settle();
  for (int served = 0; served < count; served += writes_in_a_batch) {
    constexpr DAT_COMPLETION_FLAGS quietly = DAT_COMPLETION_SUPPRESS_FLAG;
    ok(dat_ib_post_fetch_and_add(initiator.handle, 1, &old_value, cookie(0), &word, quietly), where);
    for (int write = 0; write < writes_in_a_batch; ++write)
      ok(dat_ep_post_rdma_write(initiator.handle, 1, &data, cookie(0), &word, quietly), where);
    eventually(settle, where);
  }
}

void serve_writes(const Endpoint& initiator, const Endpoint& target, int count, Where where) {
  const Scratch remote{target, where};
  const auto poll_target = [&] { poll_without_taking(target.receives, few_polls, where); };
  serve_writes(initiator, remote.buffer.remote(), poll_target, count, where);
}

void warm_up_connection(const Endpoint& one, const Endpoint& other, Where where) {
  if (!polls_around_posts()) return;
  for (const auto& [initiator, target] : {std::pair{one, other}, std::pair{other, one}}) {
    targets.set(initiator.handle, target.receives);
    if (initiator.requests != DAT_HANDLE_NULL &&
        initiator.query(where).ep_attr.max_request_dtos > writes_in_a_batch) {
      serve_writes(initiator, target, scaled(writes_for_streaming, writes_for_trust), where);
    }
  }
}

// The progress thread takes the bias away after any pause. A test that posts more than a few times earns it.
void poll_before_post(const Endpoint& initiator) {
  const Target target = targets.count_post(initiator.handle);
  const int polls = target.posts <= posts_to_help ? polls_for_bias : few_polls;
  poll_without_taking(target.evd, polls);
  poll_without_taking(initiator.requests, polls);
}

void poll_after_post(const Endpoint& initiator) { poll_without_taking(targets.of(initiator.handle).evd); }

}  // namespace dapple::test
