# The suites that run on every provider.
set(host_places shm-direct shm-staged net)
set(stock_places shm-direct shm-staged veth)
if(TARGET dapple-verbs)
  list(APPEND stock_places cma)
endif()

# An ordinary user's namespace has no second user, so that test runs outside.
set(two_users SharedMemoryOnly.AnotherUserCannotConnect)
dapple_add_test(conformance COMMAND dapple-conformance --gtest_filter=-${two_users}
  ON ${host_places} ISOLATED LABELS sanitize TIMEOUT 600)
dapple_add_test(conformance.two-users COMMAND dapple-conformance --gtest_filter=${two_users} ON shm-direct)
if(CMAKE_CROSSCOMPILING)
  # qemu-user lacks seccomp, adds a thread and handlers, cannot start a thread after a fork, and does
  # not follow an exec. Its own memory would count as the library's.
  set(native_only ${two_users}:*.SmallPolledMessagesMakeNoSystemCall:Signals.TheLibraryInstalls*:Fork.*:*Confined*:Unloading.*)
  dapple_add_test(conformance.emulated COMMAND dapple-conformance --gtest_filter=-${native_only}
    ON shm-staged ISOLATED LABELS cross TIMEOUT 600)
endif()
if(TARGET dapple-verbs)
  # No host on the guest's network has that address.
  set(in_guest COMMAND dapple-conformance TIMEOUT 600 ENVIRONMENT DAPPLE_TEST_UNREACHABLE=192.0.2.77)
  dapple_add_test(conformance ${in_guest} ON cma VM_CPUS 2)
  dapple_add_test(conformance ${in_guest} ON scm)
endif()
if(TARGET dapple-fabric)
  # libfabric's own descriptors survive an exec. docs/testing.md says what else is left to longer runs.
  set(on_libfabric dapple-conformance --gtest_filter=-SharedMemoryOnly.*:Exec.*)
  dapple_add_test(conformance COMMAND ${on_libfabric} ON fabric-veth ENVIRONMENT DAPPLE_TEST_SCALE=20)
  dapple_add_test(conformance COMMAND dapple-conformance --gtest_filter=Transfer.*:Windows.*:Regions.Nothing* ON fabric-verbs)
endif()

# Only the socket connection manager has datagram endpoints, whose cases end in -ud.
set(stock_suite ${DAPPLE_TEST_SCRIPTS}/stock-on-dapple ${PROJECT_BINARY_DIR}/lib)
dapple_add_test(stock-suite COMMAND ${stock_suite} "([^u].|u[^d])$" ON ${stock_places} ISOLATED TIMEOUT 600)
if(TARGET dapple-verbs)
  dapple_add_test(stock-suite COMMAND ${stock_suite} ON scm TIMEOUT 600)
endif()
if(TARGET dapple-fabric)
  # Each process takes a third of a second to load libfabric.
  dapple_add_test(stock-suite COMMAND ${stock_suite} "^(dtest-wait|dapltest-send)$" ON fabric-veth fabric-shm ISOLATED)
endif()
