#include "base/thread.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <csignal>
#include <exception>
#include <memory>

#include "base/failure.h"
#include "base/memory.h"

namespace dapple {
namespace {

constexpr size_t room = size_t{512} << 10;

// glibc carves the whole program's thread-local variables out of each stack, and only this function says how
// much that takes. Without it the stack stays as it is.
void make_stack_modest(pthread_attr_t& attributes) {
  using Least = size_t(const pthread_attr_t*);
  if (auto* least = reinterpret_cast<Least*>(dlsym(RTLD_DEFAULT, "__pthread_get_minstack")))
    pthread_attr_setstacksize(&attributes, least(&attributes) + room);
}

// Asking about the main thread would read /proc, and its stack grows.
bool is_short_of_stack() {
  pthread_attr_t attributes;
  if (syscall(SYS_gettid) == getpid() || pthread_getattr_np(pthread_self(), &attributes) != 0) return false;
  void* lowest = nullptr;
  size_t size = 0;
  pthread_attr_getstack(&attributes, &lowest, &size);
  pthread_attr_destroy(&attributes);
  return address_of(__builtin_frame_address(0)) - address_of(lowest) < room / 2;
}

// An exception cannot unwind from one stack to another.
struct Errand {
  explicit Errand(const std::function<void()>& body) noexcept : body{body} {}

  const std::function<void()>& body;
  std::exception_ptr failure{};
  ucontext_t caller{};
  ucontext_t callee{};
};

// makecontext passes only ints.
void run_errand(unsigned high, unsigned low) {
  auto& errand = *reinterpret_cast<Errand*>(at_address(uint64_t{high} << 32 | low));
  try {
    errand.body();
  } catch (const std::exception&) {
    errand.failure = std::current_exception();
  }
}

}  // namespace

pthread_t start_quiet_thread(const char* name, Stack stack, void* (*body)(void*), void* argument) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (stack == Stack::modest) make_stack_modest(attributes);
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  pthread_t thread{};
  const int failure = pthread_create(&thread, &attributes, body, argument);
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  pthread_attr_destroy(&attributes);
  if (failure != 0) {
    throw Failure{out_of(DAT_RESOURCE_MEMORY), Step::resource, "pthread_create: " + errno_text(failure),
                  "raise the limit on threads (ulimit -u) or on memory (ulimit -v, ulimit -l)"};
  }
  pthread_setname_np(thread, name);
  return thread;
}

void run_on_ample_stack(const std::function<void()>& body) {
  if (!is_short_of_stack()) return body();
  const auto errand = std::make_unique<Errand>(body);
  void* stack = mmap(nullptr, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (stack == MAP_FAILED) throw_exhausted("mmap of a stack");
  mprotect(stack, static_cast<size_t>(getpagesize()), PROT_NONE);
  getcontext(&errand->callee);
  errand->callee.uc_stack = {.ss_sp = stack, .ss_flags = 0, .ss_size = room};
  errand->callee.uc_link = &errand->caller;
  const uint64_t address = address_of(errand.get());
  makecontext(&errand->callee, reinterpret_cast<void (*)()>(run_errand), 2,
              static_cast<unsigned>(address >> 32), static_cast<unsigned>(address));
  swapcontext(&errand->caller, &errand->callee);
  munmap(stack, room);
  if (errand->failure) std::rethrow_exception(errand->failure);
}

}  // namespace dapple
