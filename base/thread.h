// The library's own threads, and the stacks of its clients'.
#pragma once

#include <pthread.h>

#include <functional>

namespace dapple {

// The usual stack is as large as RLIMIT_STACK, which sites raise to gibibytes, and all of it counts against
// RLIMIT_AS and is made resident by mlockall. Only a thread that runs the client's code needs that.
enum class Stack { modest, usual };

// Starts a thread with every signal blocked. Throws a Failure.
pthread_t start_quiet_thread(const char* name, Stack stack, void* (*body)(void*), void* argument);

// For calls into libraries with large frames. If little of this thread's stack is left, it borrows another.
void run_on_ample_stack(const std::function<void()>& body);

}  // namespace dapple
