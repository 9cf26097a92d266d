// An 8-byte ping-pong on dapple-shm that is built once against DAT 2.0 and once against 1.2. It shares no DAT
// code with datperf, and unlike datperf gives receives and sends an EVD each, so it also checks that
// tool's figure. Prints the median and the mean one-way time in microseconds.
//
//   bench-pingpong-dat2 COUNT CPU CPU
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include UDAT_HEADER
#include "dtest/datperf/timing.h"

namespace {

constexpr int depth = 16;
constexpr DAT_TIMEOUT timeout = 10'000'000;

void require(bool condition, const char* step) {
  if (condition) return;
  std::fprintf(stderr, "bench-pingpong: %s failed\n", step);
  _exit(1);
}

void must(DAT_RETURN code, const char* call) { require(code == DAT_SUCCESS, call); }

DAT_EVENT await(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER expected) {
  DAT_EVENT event;
  DAT_COUNT more = 0;
  must(dat_evd_wait(evd, timeout, 1, &event, &more), "dat_evd_wait");
  require(event.event_number == expected, "connecting");
  return event;
}

void complete(DAT_EVD_HANDLE evd) {
  DAT_EVENT event;
  DAT_RETURN code = DAT_SUCCESS;
  while (DAT_GET_TYPE(code = dat_evd_dequeue(evd, &event)) == DAT_QUEUE_EMPTY) {
  }
  require(code == DAT_SUCCESS && event.event_data.dto_completion_event_data.status == DAT_DTO_SUCCESS,
          "a transfer");
}

struct Meeting {
  sockaddr address;
  DAT_CONN_QUAL qualifier;
};

// Its objects last until the process ends.
class Side {
 public:
  Side() {
    DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
    must(dat_ia_open(const_cast<char*>("dapple-shm"), depth, &async, &ia_), "dat_ia_open");
    DAT_PZ_HANDLE pz = DAT_HANDLE_NULL;
    must(dat_pz_create(ia_, &pz), "dat_pz_create");
    receives_ = evd(DAT_EVD_DTO_FLAG);
    sends_ = evd(DAT_EVD_DTO_FLAG);
    connection_ = evd(DAT_EVD_CONNECTION_FLAG);
    must(dat_ep_create(ia_, pz, receives_, sends_, connection_, nullptr, &ep_), "dat_ep_create");

    DAT_REGION_DESCRIPTION region{};
    region.for_va = words_.data();
    DAT_LMR_HANDLE lmr = DAT_HANDLE_NULL;
    must(dat_lmr_create(ia_, DAT_MEM_TYPE_VIRTUAL, region, sizeof words_, pz, DAT_MEM_PRIV_ALL_FLAG,
#if DAT_VERSION_MAJOR >= 2
                        DAT_VA_TYPE_VA,
#endif
                        &lmr, &context_, nullptr, nullptr, nullptr),
         "dat_lmr_create");
    for (int i = 0; i < depth; ++i) post_receive();
  }

  void accept(int pipe_to_client) {
    DAT_IA_ATTR attributes;
    must(dat_ia_query(ia_, nullptr, DAT_IA_FIELD_ALL, &attributes, 0, nullptr), "dat_ia_query");
    Meeting meeting{*attributes.ia_address_ptr, 0};
    DAT_EVD_HANDLE requests = evd(DAT_EVD_CR_FLAG);
    DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
    must(dat_psp_create_any(ia_, &meeting.qualifier, requests, DAT_PSP_CONSUMER_FLAG, &psp),
         "dat_psp_create_any");
    require(write(pipe_to_client, &meeting, sizeof meeting) == sizeof meeting, "write");
    const DAT_EVENT request = await(requests, DAT_CONNECTION_REQUEST_EVENT);
    must(dat_cr_accept(request.event_data.cr_arrival_event_data.cr_handle, ep_, 0, nullptr), "dat_cr_accept");
    await(connection_, DAT_CONNECTION_EVENT_ESTABLISHED);
  }

  void connect(int pipe_from_server) {
    Meeting meeting{};
    require(read(pipe_from_server, &meeting, sizeof meeting) == sizeof meeting, "starting the server");
    must(dat_ep_connect(ep_, &meeting.address, meeting.qualifier, timeout, 0, nullptr, DAT_QOS_BEST_EFFORT,
                        DAT_CONNECT_DEFAULT_FLAG),
         "dat_ep_connect");
    await(connection_, DAT_CONNECTION_EVENT_ESTABLISHED);
  }

  // Replaces the receive that the last message used while this one travels.
  void send(uint64_t number) {
    words_.front() = number;
    DAT_LMR_TRIPLET source = segment(words_.front());
    must(dat_ep_post_send(ep_, 1, &source, {}, DAT_COMPLETION_DEFAULT_FLAG), "dat_ep_post_send");
    if (posted_ < depth) post_receive();
    complete(sends_);
  }

  void receive(uint64_t number) {
    complete(receives_);
    --posted_;
    require(words_.back() == number, "checking the data");
  }

  void await_disconnect() { await(connection_, DAT_CONNECTION_EVENT_DISCONNECTED); }
  void disconnect() { must(dat_ep_disconnect(ep_, DAT_CLOSE_GRACEFUL_FLAG), "dat_ep_disconnect"); }

 private:
  DAT_EVD_HANDLE evd(DAT_EVD_FLAGS flags) {
    DAT_EVD_HANDLE handle = DAT_HANDLE_NULL;
    must(dat_evd_create(ia_, depth, DAT_HANDLE_NULL, flags, &handle), "dat_evd_create");
    return handle;
  }

  DAT_LMR_TRIPLET segment(const uint64_t& word) const {
    DAT_LMR_TRIPLET triplet{};
    triplet.lmr_context = context_;
    triplet.virtual_address = reinterpret_cast<uintptr_t>(&word);
    triplet.segment_length = sizeof word;
    return triplet;
  }

  void post_receive() {
    DAT_LMR_TRIPLET sink = segment(words_.back());
    must(dat_ep_post_recv(ep_, 1, &sink, {}, DAT_COMPLETION_DEFAULT_FLAG), "dat_ep_post_recv");
    ++posted_;
  }

  DAT_IA_HANDLE ia_ = DAT_HANDLE_NULL;
  DAT_EVD_HANDLE receives_, sends_, connection_;
  DAT_EP_HANDLE ep_ = DAT_HANDLE_NULL;
  DAT_LMR_CONTEXT context_ = 0;
  int posted_ = 0;
  std::array<uint64_t, 32> words_{};  // The first is sent and the last received.
};

uint64_t number_from(const char* text) {
  char* end = nullptr;
  const uint64_t number = std::strtoull(text, &end, 10);
  require(end != text && *end == '\0' && number <= 100'000'000, "reading COUNT CPU CPU");
  return number;
}

}  // namespace

int main(int argc, char** argv) {
  require(argc == 4 && number_from(argv[1]) > 0, "reading COUNT CPU CPU");
  const uint64_t count = number_from(argv[1]);
  const uint64_t warm_up = count / 10;
  std::array<int, 2> ends{};
  require(pipe(ends.data()) == 0, "pipe");
  const pid_t server = fork();
  require(server >= 0, "fork");
  close(ends[server == 0 ? 0 : 1]);

  cpu_set_t cpus{};
  CPU_SET(number_from(argv[server == 0 ? 3 : 2]), &cpus);
  require(sched_setaffinity(0, sizeof cpus, &cpus) == 0, "sched_setaffinity");
  Side side;
  if (server == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    side.accept(ends[1]);
    for (uint64_t i = 1; i <= warm_up + count; ++i) {
      side.receive(i);
      side.send(i);
    }
    side.await_disconnect();
    return 0;
  }

  dapple::tool::Laps laps{count};
  side.connect(ends[0]);
  for (uint64_t i = 1; i <= warm_up + count; ++i) {
    if (i == warm_up + 1) laps.start();
    side.send(i);
    if (i > warm_up + 1) laps.lap();
    side.receive(i);
  }
  laps.lap();
  const dapple::tool::Latency latency = laps.finish(2);
  side.disconnect();
  int status = 0;
  require(waitpid(server, &status, 0) == server && status == 0, "the server");
  std::printf("%.4f %.4f\n", latency.median, latency.mean);
}
