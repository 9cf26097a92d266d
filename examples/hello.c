/* A DAT client and server in one file. The client sends a greeting and the server answers it.
 *
 *   cc hello.c $(pkg-config --cflags --libs dat2) -o hello
 *   ./hello server dapple &
 *   ./hello client dapple 127.0.0.1
 *
 * Between hosts, give the client the server's address. */
#include <arpa/inet.h>
#include <dat2/udat.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define QUALIFIER 4711   /* What a port is to TCP. */
#define TIMEOUT 30000000 /* Microseconds. */
#define QUEUE_LENGTH 8

static DAT_IA_HANDLE adapter;
static DAT_EVD_HANDLE connection_events, receive_events, send_events;
static DAT_EP_HANDLE endpoint;
static DAT_LMR_CONTEXT memory_key;
static struct {
  char outgoing[64];
  char incoming[64];
} buffers;

static void fail(const char* what, const char* why) {
  fprintf(stderr, "hello: %s: %s\n", what, why);
  exit(1);
}

static void check(DAT_RETURN code, const char* call) {
  const char* type = "unknown error";
  const char* subtype = "";
  if (code == DAT_SUCCESS) return;
  dat_strerror(code, &type, &subtype);
  fail(call, type);
}

/* Calls only start things. Their outcome arrives as an event, on an event dispatcher (EVD). */
static DAT_EVD_HANDLE create_dispatcher(DAT_EVD_FLAGS kind) {
  DAT_EVD_HANDLE dispatcher;
  check(dat_evd_create(adapter, QUEUE_LENGTH, DAT_HANDLE_NULL, kind, &dispatcher), "dat_evd_create");
  return dispatcher;
}

static DAT_EVENT next_event(DAT_EVD_HANDLE dispatcher) {
  DAT_EVENT event;
  DAT_COUNT more;
  check(dat_evd_wait(dispatcher, TIMEOUT, 1, &event, &more), "dat_evd_wait");
  return event;
}

/* Returns how many bytes the transfer moved. */
static int await_transfer(DAT_EVD_HANDLE dispatcher) {
  const DAT_DTO_COMPLETION_EVENT_DATA done = next_event(dispatcher).event_data.dto_completion_event_data;
  if (done.status != DAT_DTO_SUCCESS) fail("transfer", "the connection was lost");
  return (int)done.transfered_length;
}

static DAT_LMR_TRIPLET segment(const char* start, size_t length) {
  return (DAT_LMR_TRIPLET){.virtual_address = (uintptr_t)start,
                           .segment_length = (DAT_SEG_LENGTH)length,
                           .lmr_context = memory_key};
}

static void set_up(char* adapter_name) {
  DAT_EVD_HANDLE async_events = DAT_HANDLE_NULL; /* Asks the adapter to make one. */
  check(dat_ia_open(adapter_name, QUEUE_LENGTH, &async_events, &adapter), "dat_ia_open");

  /* An endpoint can use only memory that is registered in its own protection zone. */
  DAT_PZ_HANDLE zone;
  DAT_LMR_HANDLE region;
  check(dat_pz_create(adapter, &zone), "dat_pz_create");
  check(dat_lmr_create(adapter, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){.for_va = &buffers},
                       sizeof buffers, zone, DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG,
                       DAT_VA_TYPE_VA, &region, &memory_key, NULL, NULL, NULL),
        "dat_lmr_create");

  connection_events = create_dispatcher(DAT_EVD_CONNECTION_FLAG);
  receive_events = create_dispatcher(DAT_EVD_DTO_FLAG);
  send_events = create_dispatcher(DAT_EVD_DTO_FLAG);
  check(dat_ep_create(adapter, zone, receive_events, send_events, connection_events, NULL, &endpoint),
        "dat_ep_create");
}

/* Done before connecting, so that the other side's message finds a buffer. */
static void post_receive(void) {
  DAT_LMR_TRIPLET sink = segment(buffers.incoming, sizeof buffers.incoming);
  check(dat_ep_post_recv(endpoint, 1, &sink, (DAT_DTO_COOKIE){0}, DAT_COMPLETION_DEFAULT_FLAG),
        "dat_ep_post_recv");
}

static void send_text(const char* text) {
  const int length = snprintf(buffers.outgoing, sizeof buffers.outgoing, "%s", text);
  DAT_LMR_TRIPLET source = segment(buffers.outgoing, (size_t)length);
  check(dat_ep_post_send(endpoint, 1, &source, (DAT_DTO_COOKIE){0}, DAT_COMPLETION_DEFAULT_FLAG),
        "dat_ep_post_send");
  await_transfer(send_events); /* Until now the buffer belonged to the adapter. */
}

static void print_received(void) {
  const int length = await_transfer(receive_events);
  printf("received: %.*s\n", length, buffers.incoming);
}

static void run_server(void) {
  DAT_EVD_HANDLE requests = create_dispatcher(DAT_EVD_CR_FLAG);
  DAT_PSP_HANDLE listener;
  check(dat_psp_create(adapter, QUALIFIER, requests, DAT_PSP_CONSUMER_FLAG, &listener), "dat_psp_create");
  DAT_CR_HANDLE request = next_event(requests).event_data.cr_arrival_event_data.cr_handle;
  post_receive();
  check(dat_cr_accept(request, endpoint, 0, NULL), "dat_cr_accept");
  if (next_event(connection_events).event_number != DAT_CONNECTION_EVENT_ESTABLISHED) {
    fail("accept", "the client has gone");
  }
  print_received();
  send_text("hello from the server");
}

static void run_client(const char* host) {
  struct sockaddr_in server = {.sin_family = AF_INET};
  if (inet_pton(AF_INET, host, &server.sin_addr) != 1) fail(host, "not an IPv4 address");
  for (int attempts_left = 5;; --attempts_left) {
    post_receive();
    check(dat_ep_connect(endpoint, (DAT_IA_ADDRESS_PTR)&server, QUALIFIER, TIMEOUT, 0, NULL,
                         DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG),
          "dat_ep_connect");
    if (next_event(connection_events).event_number == DAT_CONNECTION_EVENT_ESTABLISHED) break;
    if (attempts_left == 0) fail(host, "no server answers");
    /* The server may still be starting. A failed attempt flushes the receive and disconnects the endpoint. */
    next_event(receive_events);
    check(dat_ep_reset(endpoint), "dat_ep_reset");
    sleep(1);
  }
  send_text("hello from the client");
  print_received();
  check(dat_ep_disconnect(endpoint, DAT_CLOSE_GRACEFUL_FLAG), "dat_ep_disconnect");
}

int main(int argc, char** argv) {
  const int serves = argc == 3 && strcmp(argv[1], "server") == 0;
  if (!serves && (argc != 4 || strcmp(argv[1], "client") != 0)) {
    fail("usage", "hello server ADAPTER, or hello client ADAPTER ADDRESS");
  }
  set_up(argv[2]);
  if (serves) {
    run_server();
  } else {
    run_client(argv[3]);
  }
  next_event(connection_events); /* Both sides learn of the disconnection. */
  /* An abrupt close frees every object made from the adapter. */
  check(dat_ia_close(adapter, DAT_CLOSE_ABRUPT_FLAG), "dat_ia_close");
  return 0;
}
