if(NOT TARGET dapple-fabric)
  return()
endif()

dapple_add_test_program(dapple-fabric-test fault_test.cpp open_test.cpp ../net/network.cpp
  LIBRARIES dapple-test-support ${CMAKE_DL_LIBS})
dapple_add_test(fabric COMMAND dapple-fabric-test ON fabric-tcp ISOLATED LABELS sanitize)
