#include "dapl/objects/agent_thread.h"

#include <algorithm>

#include "base/thread.h"

namespace dapple {

void AgentThread::Calls::run() {
  std::unique_lock lock{mutex_};
  for (;;) {
    changed_.wait(lock, [&] { return stopping_ || !waiting_.empty(); });
    if (waiting_.empty()) return;
    const Call call = waiting_.front();
    lock.unlock();
    call.agent.proxy_agent_func(call.agent.instance_data, call.evd);
    lock.lock();
    waiting_.pop_front();
    changed_.notify_all();
  }
}

void AgentThread::Calls::await(DAT_CNO_HANDLE cno) {
  if (pthread_equal(thread_, pthread_self()) != 0) return;
  std::unique_lock lock{mutex_};
  changed_.wait(lock, [&] { return std::ranges::find(waiting_, cno, &Call::cno) == waiting_.end(); });
}

AgentThread::~AgentThread() {
  if (!calls_) return;
  {
    const std::lock_guard lock{calls_->mutex_};
    calls_->stopping_ = true;
  }
  calls_->changed_.notify_all();
  if (pthread_equal(calls_->thread_, pthread_self()) != 0) {
    pthread_detach(calls_->thread_);
  } else {
    pthread_join(calls_->thread_, nullptr);
  }
}

AgentThread::Ticket AgentThread::prepare(DAT_OS_WAIT_PROXY_AGENT agent, DAT_CNO_HANDLE cno) {
  if (agent.proxy_agent_func == nullptr) return {};
  if (!calls_) {
    using Share = std::shared_ptr<Calls>;
    const Share calls = std::make_shared<Calls>();
    auto share = std::make_unique<Share>(calls);
    const auto body = [](void* argument) -> void* {
      const std::unique_ptr<Share> own_share{static_cast<Share*>(argument)};
      (*own_share)->run();
      return nullptr;
    };
    calls->thread_ = start_quiet_thread("dapple-agent", Stack::usual, body, share.get());
    [[maybe_unused]] const Share* owned_by_thread = share.release();
    calls_ = calls;
  }
  return Ticket{{agent, cno, DAT_HANDLE_NULL}};
}

void AgentThread::fire(Ticket& ticket, DAT_EVD_HANDLE evd) noexcept {
  if (ticket.empty()) return;
  ticket.front().evd = evd;
  const std::lock_guard lock{calls_->mutex_};
  calls_->waiting_.splice(calls_->waiting_.end(), ticket);
  calls_->changed_.notify_all();
}

}  // namespace dapple
