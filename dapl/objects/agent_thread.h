#pragma once

#include <dat2/udat.h>
#include <pthread.h>

#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>

namespace dapple {

// Runs an adapter's proxy agents. They are the client's code, so they run with no lock held and may block or
// make any DAT call, even dat_ia_close. The thread starts with the first agent.
class AgentThread {
 public:
  struct Call {
    DAT_OS_WAIT_PROXY_AGENT agent;
    DAT_CNO_HANDLE cno;
    DAT_EVD_HANDLE evd;
  };
  // Empty, or one call that can be fired without allocating.
  using Ticket = std::list<Call>;

  // What the thread shares, and what outlives an adapter that is closed from an agent.
  class Calls {
   public:
    // Returns once that CNO's agents have run, so that the client may free their data. No lock may be held.
    void await(DAT_CNO_HANDLE cno);

   private:
    friend AgentThread;
    void run();

    std::mutex mutex_;
    std::condition_variable changed_;
    std::list<Call> waiting_;  // The running call stays at the front.
    pthread_t thread_{};
    bool stopping_ = false;
  };

  AgentThread() = default;
  AgentThread(const AgentThread&) = delete;
  AgentThread& operator=(const AgentThread&) = delete;
  // Lets the waiting calls run first. No lock may be held.
  ~AgentThread();

  // Under the adapter's mutex. The null agent gives an empty ticket.
  Ticket prepare(DAT_OS_WAIT_PROXY_AGENT agent, DAT_CNO_HANDLE cno);
  // Any locks. Empties the ticket.
  void fire(Ticket& ticket, DAT_EVD_HANDLE evd) noexcept;
  [[nodiscard]] std::shared_ptr<Calls> calls() const noexcept { return calls_; }

 private:
  std::shared_ptr<Calls> calls_;
};

}  // namespace dapple
