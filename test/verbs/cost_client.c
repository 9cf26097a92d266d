/* The client whose instructions test/verbs/cost counts. It runs on any libdat2.
 *
 *   cost-client ADAPTER
 *
 * It dumps three counts, each of 200 messages: a connection's first, later ones, and another thread's first.
 */
#include <dat2/udat.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <valgrind/callgrind.h>

enum { qualifier = 4711, counted = 200, warm_up = 1500 };

static DAT_EP_HANDLE sender, receiver;
static DAT_EVD_HANDLE sent, received;
static DAT_LMR_TRIPLET source, sink;
static volatile uint64_t words[2];
static long empty_polls;

static void must(int succeeded, const char* step) {
  if (succeeded) return;
  fprintf(stderr, "cost-client: %s failed\n", step);
  exit(1);
}

#define MUST(call) must((call) == DAT_SUCCESS, #call)

static DAT_EVENT await(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number) {
  DAT_EVENT event;
  DAT_COUNT more;
  MUST(dat_evd_wait(evd, 60000000, 1, &event, &more));
  must(event.event_number == number, "connecting");
  return event;
}

static void complete(DAT_EVD_HANDLE evd) {
  DAT_EVENT event;
  while (dat_evd_dequeue(evd, &event) != DAT_SUCCESS) {
    must(++empty_polls < 1000000, "polling");
    sched_yield();
  }
  must(event.event_data.dto_completion_event_data.status == DAT_DTO_SUCCESS, "a transfer");
}

static void exchange(long messages) {
  const DAT_DTO_COOKIE cookie = {0};
  for (; messages > 0; --messages) {
    words[0] = (uint64_t)messages;
    MUST(dat_ep_post_recv(receiver, 1, &sink, cookie, DAT_COMPLETION_DEFAULT_FLAG));
    MUST(dat_ep_post_send(sender, 1, &source, cookie, DAT_COMPLETION_DEFAULT_FLAG));
    complete(sent);
    complete(received);
    must(words[1] == (uint64_t)messages, "the data check");
  }
}

static void* count(void* unused) {
  CALLGRIND_START_INSTRUMENTATION;
  exchange(counted);
  CALLGRIND_DUMP_STATS;
  CALLGRIND_STOP_INSTRUMENTATION;
  return unused;
}

int main(int argc, char** argv) {
  DAT_IA_HANDLE ia;
  DAT_EVD_HANDLE async = DAT_HANDLE_NULL, requests, connections;
  DAT_IA_ATTR attributes;
  DAT_PZ_HANDLE pz;
  DAT_PSP_HANDLE psp;
  DAT_LMR_HANDLE lmr;
  DAT_REGION_DESCRIPTION region;
  DAT_EVENT request;
  pthread_t second;

  must(argc == 2, "reading the arguments");
  MUST(dat_ia_open(argv[1], 8, &async, &ia));
  MUST(dat_ia_query(ia, &async, DAT_IA_FIELD_ALL, &attributes, 0, NULL));
  MUST(dat_pz_create(ia, &pz));
  MUST(dat_evd_create(ia, 8, DAT_HANDLE_NULL, DAT_EVD_CR_FLAG, &requests));
  MUST(dat_evd_create(ia, 8, DAT_HANDLE_NULL, DAT_EVD_CONNECTION_FLAG, &connections));
  MUST(dat_evd_create(ia, 64, DAT_HANDLE_NULL, DAT_EVD_DTO_FLAG, &sent));
  MUST(dat_evd_create(ia, 64, DAT_HANDLE_NULL, DAT_EVD_DTO_FLAG, &received));
  MUST(dat_ep_create(ia, pz, received, sent, connections, NULL, &sender));
  MUST(dat_ep_create(ia, pz, received, sent, connections, NULL, &receiver));

  region.for_va = (void*)words;
  MUST(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, region, sizeof words, pz, DAT_MEM_PRIV_ALL_FLAG,
                      DAT_VA_TYPE_VA, &lmr, &source.lmr_context, NULL, NULL, NULL));
  source.virtual_address = (uintptr_t)&words[0];
  source.segment_length = sizeof words[0];
  sink = source;
  sink.virtual_address = (uintptr_t)&words[1];

  MUST(dat_psp_create(ia, qualifier, requests, DAT_PSP_CONSUMER_FLAG, &psp));
  MUST(dat_ep_connect(sender, attributes.ia_address_ptr, qualifier, DAT_TIMEOUT_INFINITE, 0, NULL,
                      DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
  request = await(requests, DAT_CONNECTION_REQUEST_EVENT);
  MUST(dat_cr_accept(request.event_data.cr_arrival_event_data.cr_handle, receiver, 0, NULL));
  await(connections, DAT_CONNECTION_EVENT_ESTABLISHED);
  await(connections, DAT_CONNECTION_EVENT_ESTABLISHED);

  count(NULL);
  exchange(warm_up - counted);
  count(NULL);
  must(pthread_create(&second, NULL, count, NULL) == 0 && pthread_join(second, NULL) == 0, "a second thread");
  printf("%ld\n", empty_polls);
  return 0;
}
