if(NOT TARGET dapple-net)
  return()
endif()

dapple_add_test_program(dapple-net-test adapter_test.cpp network.cpp network_fault_test.cpp protocol_test.cpp
  stray_test.cpp LIBRARIES dapple-test-support ${CMAKE_DL_LIBS})
add_dependencies(dapple-net-test dapple-net)
dapple_add_test(fabric COMMAND dapple-net-test ON net ISOLATED LABELS sanitize)
