# It replaces system calls, which the other suites must not have.
dapple_add_test_program(dapple-soak conversation.cpp failing_calls.cpp script.cpp soak_test.cpp
  ../conformance/footprint.cpp LIBRARIES dapple-test-support ${CMAKE_DL_LIBS})
dapple_add_test(soak COMMAND dapple-soak ON shm-direct net ISOLATED LABELS sanitize)
dapple_add_test(soak COMMAND dapple-soak ON shm-staged ISOLATED)
if(TARGET dapple-verbs)
  dapple_add_test(soak COMMAND dapple-soak ON cma)
endif()
if(TARGET dapple-fabric)
  dapple_add_test(soak COMMAND dapple-soak ON fabric-tcp ISOLATED ENVIRONMENT DAPPLE_TEST_SCALE=20)
endif()
