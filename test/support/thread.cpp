#include "test/support/thread.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

namespace dapple::test {

Thread::Thread(std::function<void()> body) : body_{std::move(body)} {
  require(pthread_create(&thread_, nullptr, run, this) == 0, "a thread can be started");
}

Thread::~Thread() {
  if (!joined_) join();
}

bool Thread::join() {
  void* result = nullptr;
  pthread_join(thread_, &result);
  joined_ = true;
  return result == PTHREAD_CANCELED;
}

void* Thread::run(void* self) {
  auto& thread = *static_cast<Thread*>(self);
  thread.id_ = gettid();
  try {
    thread.body_();
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
  }
  thread.finished_ = true;
  return nullptr;
}

// A thread that only waits for a lock on its way in sleeps too, but not through several looks.
void Thread::wait_until_asleep(Where where) const {
  eventually([this] { return id_ != 0; }, where);
  const std::string task = "self/task/" + std::to_string(id_);
  std::string switches;
  int steady_looks = 0;
  eventually(
      [&] {
        require(!finished_, "the thread blocks", where);
        usleep(300);
        const std::string now = status_field(task, "voluntary_ctxt_switches");
        steady_looks = now == switches && status_field(task, "State").starts_with('S') ? steady_looks + 1 : 0;
        switches = now;
        return steady_looks == 4;
      },
      where);
}

std::string status_field(const std::string& process, const std::string& field) {
  std::ifstream status{"/proc/" + process + "/status"};
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(field + ":")) return line.substr(line.find_first_not_of(" \t", field.size() + 1));
  }
  return {};
}

}  // namespace dapple::test
