dapple_add_test_program(dapple-net-test adapter_test.cpp network.cpp invalidation_test.cpp network_fault_test.cpp protocol_test.cpp
  stray_test.cpp stream_test.cpp tcp_test.cpp ${PROJECT_SOURCE_DIR}/providers/net/tcp.cpp
  LIBRARIES dapple-test-support dapple-base ${CMAKE_DL_LIBS})
dapple_add_test(net COMMAND dapple-net-test ON net ISOLATED LABELS sanitize)

# Those that suit any carrier.
if(TARGET dapple-fabric)
  dapple_add_test(net ON fabric-tcp ISOLATED LABELS sanitize
    COMMAND dapple-net-test --gtest_filter=Protocol.*:Strays.GarbageAfter*:NetworkFaults.DataArrives*)
endif()
