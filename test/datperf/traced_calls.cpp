// Linked into a copy of datperf, to show which way its traffic takes. Each process prints a line when it
// first makes one of these calls, and for each new thread that dequeues and endpoint that receives.
#include <dat2/udat.h>
#include <unistd.h>

#include <cstdio>
#include <set>

namespace {

template <class Value>
void note(const char* what, std::set<Value>& seen, Value value) {
  if (seen.insert(value).second) std::fprintf(stderr, "used %s %zu\n", what, seen.size());
}

}  // namespace

// The linker chooses these names.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {

decltype(dat_evd_dequeue) __real_dat_evd_dequeue;
decltype(dat_cno_wait) __real_dat_cno_wait;
decltype(dat_srq_post_recv) __real_dat_srq_post_recv;

DAT_RETURN __wrap_dat_evd_dequeue(DAT_EVD_HANDLE evd, DAT_EVENT* event) {
  static std::set<pid_t> threads;
  static std::set<DAT_EP_HANDLE> endpoints;
  thread_local const pid_t thread = gettid();
  note("thread", threads, thread);
  const DAT_RETURN code = __real_dat_evd_dequeue(evd, event);
  const DAT_DTO_COMPLETION_EVENT_DATA& done = event->event_data.dto_completion_event_data;
  if (code == DAT_SUCCESS && done.operation == DAT_DTO_RECEIVE && done.transfered_length > 0) {
    note("endpoint", endpoints, done.ep_handle);
  }
  return code;
}

DAT_RETURN __wrap_dat_cno_wait(DAT_CNO_HANDLE cno, DAT_TIMEOUT timeout, DAT_EVD_HANDLE* evd) {
  static std::set<DAT_CNO_HANDLE> cnos;
  note("CNO", cnos, cno);
  return __real_dat_cno_wait(cno, timeout, evd);
}

DAT_RETURN __wrap_dat_srq_post_recv(DAT_SRQ_HANDLE srq, DAT_COUNT segments, DAT_LMR_TRIPLET* local,
                                    DAT_DTO_COOKIE cookie) {
  static std::set<DAT_SRQ_HANDLE> queues;
  note("SRQ", queues, srq);
  return __real_dat_srq_post_recv(srq, segments, local, cookie);
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
