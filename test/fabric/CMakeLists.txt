if(NOT TARGET dapple-net)
  return()
endif()

dapple_add_test_program(dapple-net-test adapter_test.cpp network.cpp network_fault_test.cpp protocol_test.cpp
  stray_test.cpp LIBRARIES dapple-test-support ${CMAKE_DL_LIBS})
add_dependencies(dapple-net-test dapple-net)

# libfabric 1.17 loses its record of a socket whose request stops right after the header. Only the test
# that provokes this excuses libfabric's allocations.
set(half_way Strays.OneThatStopsHalfWay*)
dapple_add_test(fabric COMMAND dapple-net-test --gtest_filter=-${half_way} ON net ISOLATED LABELS sanitize)
dapple_add_test(fabric-half-request COMMAND dapple-net-test --gtest_filter=${half_way} ON net ISOLATED
  ENVIRONMENT LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/libfabric.supp LABELS sanitize)
