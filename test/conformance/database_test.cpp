// A cluster database's use of DAT. Sixteen client threads with sixteen connections each store and fetch 8 KiB
// blocks. The server takes all requests from one shared receive queue and moves the blocks by RDMA, through
// windows that the clients bind for each request. Everyone sleeps on CNOs, and clients keep reconnecting.
#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <deque>

#include "test/support/side.h"
#include "test/support/thread.h"

namespace dapple::test {
namespace {

constexpr size_t client_threads = 16;
constexpr size_t server_threads = 4;
constexpr size_t block_size = 8192;
constexpr size_t shared_buffers = 64;

size_t connections_each() { return static_cast<size_t>(scaled(16)); }

// A message is this, word by word. The reply is the same message.
struct Request {
  uint64_t is_store;
  uint64_t page;
  uint64_t address;
  uint64_t context;

  void write_to(const Buffer& buffer) const {
    size_t index = 0;
    for (const uint64_t word : {is_store, page, address, context}) buffer.slot(index++, 8).set_word(word);
  }
  static Request read_from(const Buffer& buffer) {
    return {buffer.word(0), buffer.word(8), buffer.word(16), buffer.word(24)};
  }
};

EndpointOptions small_queues(DAT_EVD_HANDLE receives, DAT_EVD_HANDLE requests, DAT_EVD_HANDLE connection) {
  EndpointOptions options{.receives = receives, .requests = requests, .connection = connection};
  options.attributes.max_recv_dtos = options.attributes.max_request_dtos = 8;
  return options;
}

class Server {
 public:
  Server() {
    for (uint64_t index = 0; index < shared_buffers; ++index) offer(index);
    for (size_t count = 0; count < server_threads; ++count) workers_.emplace_back([this] { work(); });
  }

  ~Server() {
    stopping_ = true;
    wake_a_worker();
    workers_.clear();
  }
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  [[nodiscard]] Address address() const { return listener_.address; }
  [[nodiscard]] int sessions_open() const { return sessions_open_; }
  [[nodiscard]] DAT_COUNT buffers_available() const {
    DAT_SRQ_PARAM parameters{};
    ok(dat_srq_query(srq_, DAT_SRQ_FIELD_ALL, &parameters));
    return parameters.available_dto_count;
  }

 private:
  struct Session {
    std::mutex mutex;  // Keeps the endpoint from being freed during a post.
    Endpoint endpoint;
    Buffer reply;
  };

  static Session& session_of(DAT_EP_HANDLE endpoint) {
    DAT_CONTEXT context{};
    ok(dat_get_consumer_context(endpoint, &context));
    return *static_cast<Session*>(context.as_ptr);
  }

  void offer(uint64_t index) const {
    DAT_LMR_TRIPLET segment = inbox_.slot(index, sizeof(Request)).local();
    ok(dat_srq_post_recv(srq_, 1, &segment, cookie(index)));
  }

  void wake_a_worker() const {
    const DAT_EVENT event{DAT_SOFTWARE_EVENT, DAT_HANDLE_NULL, {}, {}};
    refused(dat_evd_post_se(control_, &event), DAT_SUCCESS);
  }

  void work() {
    while (!stopping_) {
      DAT_EVD_HANDLE hint = DAT_HANDLE_NULL;
      ok(dat_cno_wait(cno_, DAT_TIMEOUT_INFINITE, &hint));
      for (DAT_EVD_HANDLE evd : {receives_, requests_, control_}) {
        for (DAT_EVENT event{}; dat_evd_dequeue(evd, &event) == DAT_SUCCESS;) handle(event);
      }
    }
    wake_a_worker();
  }

  void handle(const DAT_EVENT& event) {
    switch (event.event_number) {
      case DAT_CONNECTION_REQUEST_EVENT: return admit(event.event_data.cr_arrival_event_data.cr_handle);
      case DAT_CONNECTION_EVENT_DISCONNECTED:
        return dismiss(session_of(event.event_data.connect_event_data.ep_handle));
      case DAT_DTO_COMPLETION_EVENT: return event.evd_handle == receives_ ? serve(event) : reply(event);
      case DAT_CONNECTION_EVENT_ESTABLISHED:
      case DAT_SOFTWARE_EVENT: return;
      default: fail("the server got " + describe(event));
    }
  }

  void admit(DAT_CR_HANDLE request) {
    std::unique_lock list_lock{sessions_mutex_};
    Session& session = sessions_.emplace_back();
    list_lock.unlock();
    const std::lock_guard lock{session.mutex};
    EndpointOptions options = small_queues(receives_, requests_, control_);
    options.srq = srq_;
    session.endpoint = side_.endpoint(options);
    ok(dat_set_consumer_context(session.endpoint.handle, {.as_ptr = &session}));
    ++sessions_open_;
    ok(session.endpoint.accept(request));
  }

  void dismiss(Session& session) {
    const std::lock_guard lock{session.mutex};
    ok(dat_ep_free(session.endpoint.handle));
    --sessions_open_;
  }

  void serve(const DAT_EVENT& event) {
    if (status_of(event) != DAT_DTO_SUCCESS) fail("the server got " + describe(event));
    const Request request = Request::read_from(inbox_.slot(cookie_of(event), sizeof(Request)));
    offer(cookie_of(event));
    Session& session = session_of(event.event_data.dto_completion_event_data.ep_handle);
    const std::lock_guard lock{session.mutex};
    session.reply = replies_.slot(request.page, sizeof(Request));
    request.write_to(session.reply);
    const Buffer page = pages_.slot(request.page, block_size);
    const DAT_RMR_TRIPLET window{request.address, block_size, static_cast<DAT_RMR_CONTEXT>(request.context)};
    const auto id = reinterpret_cast<uintptr_t>(&session);
    ok(request.is_store != 0 ? session.endpoint.read(page, window, id)
                             : session.endpoint.write(page, window, id));
  }

  // Replies have cookie 0. One may be flushed if the client leaves as soon as it has it.
  static void reply(const DAT_EVENT& moved) {
    if (cookie_of(moved) == 0 && status_of(moved) == DAT_DTO_ERR_FLUSHED) return;
    if (cookie_of(moved) == 0 || status_of(moved) != DAT_DTO_SUCCESS)
      fail("the server got " + describe(moved));
    Session& session = *reinterpret_cast<Session*>(cookie_of(moved));
    const std::lock_guard lock{session.mutex};
    ok(session.endpoint.send(session.reply, 0, DAT_COMPLETION_SUPPRESS_FLAG));
  }

  Side side_;
  DAT_CNO_HANDLE cno_ = side_.cno();
  DAT_EVD_HANDLE receives_ = side_.evd(DAT_EVD_DTO_FLAG, 1024, cno_);
  DAT_EVD_HANDLE requests_ = side_.evd(DAT_EVD_DTO_FLAG, 1024, cno_);
  DAT_EVD_HANDLE control_ =
      side_.evd(DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG | DAT_EVD_SOFTWARE_FLAG, 1024, cno_);
  DAT_SRQ_HANDLE srq_ = side_.srq(shared_buffers);
  Listener listener_ = side_.listen(DAT_PSP_CONSUMER_FLAG, control_);
  Buffer inbox_ = side_.buffer(shared_buffers * sizeof(Request), local_rights);
  Buffer replies_ = side_.buffer(client_threads * connections_each() * sizeof(Request), local_rights);
  Buffer pages_ = side_.buffer(client_threads * connections_each() * block_size, local_rights);

  std::mutex sessions_mutex_;
  std::deque<Session> sessions_;
  std::atomic<int> sessions_open_{0};
  std::atomic<bool> stopping_{false};
  std::deque<Thread> workers_;
};

// One thread's connections, each of which has a page of the server to itself.
class Client {
 public:
  Client(Side& side, const Address& server, size_t number)
      : side_{side}, server_{server}, first_page_{number * connections_each()} {
    for (size_t index = 0; index < connections_each(); ++index) {
      endpoints_.push_back(side_.endpoint(small_queues(evd_, evd_, evd_)));
      windows_.push_back(side_.rmr());
      ok(endpoints_.back().connect(server_));
    }
    await(DAT_CONNECTION_EVENT_ESTABLISHED, endpoints_.size());
  }

  void store_and_fetch(uint64_t round) {
    const auto pattern = [&](size_t index) { return round << 16U | (first_page_ + index); };
    for (size_t index = 0; index < endpoints_.size(); ++index)
      blocks_.slot(index, block_size).fill(pattern(index));
    transact(true);
    rejoin(endpoints_.at((round + first_page_ / 3) % endpoints_.size()), round % 2 == 0);
    blocks_.clear();
    transact(false);
    for (size_t index = 0; index < endpoints_.size(); ++index) {
      require(blocks_.slot(index, block_size).holds(pattern(index)), "a block comes back as it was stored");
    }
  }

  void leave() {
    for (const Endpoint& endpoint : endpoints_) ok(endpoint.disconnect(DAT_CLOSE_GRACEFUL_FLAG));
    await(DAT_CONNECTION_EVENT_DISCONNECTED, endpoints_.size());
  }

 private:
  void transact(bool is_store) {
    for (size_t index = 0; index < endpoints_.size(); ++index) {
      const Endpoint& endpoint = endpoints_[index];
      const DAT_RMR_TRIPLET window =
          endpoint.bind(windows_[index], blocks_.slot(index, block_size),
                        is_store ? DAT_MEM_PRIV_REMOTE_READ_FLAG : DAT_MEM_PRIV_REMOTE_WRITE_FLAG, index,
                        DAT_COMPLETION_SUPPRESS_FLAG);
      const Buffer request = messages_.slot(2 * index, sizeof(Request));
      Request{is_store ? 1U : 0U, first_page_ + index, window.virtual_address, window.rmr_context}.write_to(
          request);
      ok(endpoint.receive(messages_.slot(2 * index + 1, sizeof(Request)), index));
      ok(endpoint.send(request, index));
    }
    await(DAT_DTO_COMPLETION_EVENT, 2 * endpoints_.size());
    for (size_t index = 0; index < endpoints_.size(); ++index) {
      const Request reply = Request::read_from(messages_.slot(2 * index + 1, sizeof(Request)));
      require(reply.page == first_page_ + index && (reply.is_store != 0) == is_store,
              "a reply answers its request");
    }
  }

  void rejoin(Endpoint& endpoint, bool reuses_endpoint) {
    if (reuses_endpoint) {
      ok(endpoint.disconnect(DAT_CLOSE_GRACEFUL_FLAG));
      await(DAT_CONNECTION_EVENT_DISCONNECTED, 1);
      ok(dat_ep_reset(endpoint.handle));
    } else {
      ok(dat_ep_free(endpoint.handle));
      endpoint = side_.endpoint(small_queues(evd_, evd_, evd_));
    }
    ok(endpoint.connect(server_));
    await(DAT_CONNECTION_EVENT_ESTABLISHED, 1);
  }

  void await(DAT_EVENT_NUMBER number, size_t count, Where where = {}) const {
    while (count > 0) {
      DAT_EVENT event{};
      if (dat_evd_dequeue(evd_, &event) != DAT_SUCCESS) {
        DAT_EVD_HANDLE hint = DAT_HANDLE_NULL;
        ok(dat_cno_wait(cno_, patient_timeout(), &hint), where);
        continue;
      }
      if (event.event_number != number ||
          (number == DAT_DTO_COMPLETION_EVENT && status_of(event) != DAT_DTO_SUCCESS)) {
        fail("a client got " + describe(event), where);
      }
      --count;
    }
  }

  Side& side_;
  Address server_;
  size_t first_page_;
  DAT_CNO_HANDLE cno_ = side_.cno();
  DAT_EVD_HANDLE evd_ = side_.evd(transfer_streams | DAT_EVD_CONNECTION_FLAG, 256, cno_);
  Buffer blocks_ = side_.buffer(connections_each() * block_size, local_rights);
  Buffer messages_ = side_.buffer(2 * connections_each() * sizeof(Request), local_rights);
  std::vector<Endpoint> endpoints_;
  std::vector<DAT_RMR_HANDLE> windows_;
};

TEST(Database, ManyThreadsShareAQueueWhilePeersComeAndGo) {
  const Server server;
  std::array<Side, 4> nodes;
  std::atomic<size_t> joined{0};
  std::deque<Thread> clients;
  for (size_t number = 0; number < client_threads; ++number) {
    clients.emplace_back([&, number] {
      Client client{nodes.at(number % nodes.size()), server.address(), number};
      ++joined;
      eventually([&] { return joined == client_threads; });
      for (int round = 0; round < rounds(6, 300); ++round)
        client.store_and_fetch(static_cast<uint64_t>(round));
      client.leave();
    });
  }
  clients.clear();
  eventually([&] { return server.sessions_open() == 0; });
  EXPECT_EQ(server.buffers_available(), static_cast<DAT_COUNT>(shared_buffers));
}

}  // namespace
}  // namespace dapple::test
