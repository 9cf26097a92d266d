// Loads libdat2 as an MPI library's plug-in does, and unloads it with an adapter open and a connection
// attempt under way. Only a program that is not linked with the library can test that.
//
//   dapple-unloader LIBRARY ADAPTER
#include <dat2/udat.h>
#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace {

void check(bool condition, const char* step) {
  if (condition) return;
  std::fprintf(stderr, "dapple-unloader: %s failed\n", step);
  std::_Exit(1);
}

void* load(const char* path) {
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  check(library != nullptr, "dlopen");
  return library;
}

#define CALL(function, ...)                                                                             \
  check(reinterpret_cast<decltype(&(function))>(dlsym(library, #function))(__VA_ARGS__) == DAT_SUCCESS, \
        #function)

}  // namespace

int main(int argc, char** argv) {
  check(argc == 3, "reading the arguments");
  constexpr DAT_TIMEOUT timeout = 5000;
  void* library = load(argv[1]);
  DAT_HANDLE async = nullptr;
  DAT_HANDLE ia = nullptr;
  DAT_HANDLE pz = nullptr;
  DAT_HANDLE requests = nullptr;
  DAT_HANDLE connection = nullptr;
  DAT_HANDLE psp = nullptr;
  DAT_HANDLE endpoint = nullptr;
  DAT_IA_ATTR attributes{};
  DAT_CONN_QUAL qualifier = 0;
  CALL(dat_ia_openv, argv[2], 8, &async, &ia, 2, 0, DAT_FALSE);
  CALL(dat_ia_query, ia, nullptr, DAT_IA_FIELD_ALL, &attributes, 0, nullptr);
  CALL(dat_pz_create, ia, &pz);
  CALL(dat_evd_create, ia, 8, nullptr, DAT_EVD_CR_FLAG, &requests);
  CALL(dat_evd_create, ia, 8, nullptr, DAT_EVD_CONNECTION_FLAG, &connection);
  CALL(dat_psp_create_any, ia, &qualifier, requests, DAT_PSP_CONSUMER_FLAG, &psp);
  CALL(dat_ep_create, ia, pz, nullptr, nullptr, connection, nullptr, &endpoint);
  CALL(dat_ep_connect, endpoint, attributes.ia_address_ptr, qualifier, timeout, 0, nullptr,
       DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
  check(dlclose(library) == 0, "dlclose");
  usleep(2 * timeout);  // The progress thread's timer expires while the program holds no reference.

  library = load(argv[1]);
  DAT_EVENT event{};
  DAT_COUNT more = 0;
  CALL(dat_evd_wait, connection, 60'000'000, 1, &event, &more);
  check(event.event_number == DAT_CONNECTION_EVENT_TIMED_OUT, "the timer");
  CALL(dat_ia_close, ia, DAT_CLOSE_ABRUPT_FLAG);
  check(dlclose(library) == 0, "the second dlclose");
}
