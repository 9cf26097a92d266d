# The adapter "dapple".
add_dependencies(sanitize-tests bench-unreachable)
set(local DAPPLE_TEST_IA=dapple)
set(remote ${local} LD_PRELOAD=$<TARGET_FILE:bench-unreachable> DAPPLE_TEST_PEERS=remote)
set(mixed ${local} LD_PRELOAD=$<TARGET_FILE:bench-unreachable> DAPPLE_TEST_PEERS=mixed)

dapple_add_test_program(dapple-any-test admission_test.cpp choice_test.cpp joint_test.cpp ../net/network.cpp
  LIBRARIES dapple-test-support)
dapple_add_test(any COMMAND dapple-any-test --gtest_filter=-OnVerbs.* ISOLATED LABELS sanitize ENVIRONMENT ${mixed})

# Two processes have one route between them, except in the mixed run, where they cannot keep order across routes.
set(conformance $<TARGET_FILE:dapple-conformance>)
dapple_add_test(conformance.any-local COMMAND ${conformance} ISOLATED ENVIRONMENT ${local} DAPPLE_TEST_SCALE=20)
dapple_add_test(conformance.any-remote COMMAND ${conformance} ISOLATED ENVIRONMENT ${remote} DAPPLE_TEST_SCALE=20)
set(chosen *)
if(DAPPLE_SANITIZE)
  set(chosen Database.*:Regions.*:SharedQueue.*:Windows.*)
endif()
dapple_add_test(conformance.any-mixed COMMAND ${conformance} --gtest_filter=${chosen}-CausalOrder.* ISOLATED
  ENVIRONMENT ${mixed} DAPPLE_TEST_SCALE=20 LABELS sanitize)

set(stock_suite ${DAPPLE_TEST_SCRIPTS}/stock-on-dapple ${PROJECT_BINARY_DIR}/lib "^(dtest-wait|dapltest-send)$")
dapple_add_test(stock-suite.any COMMAND ${stock_suite} ON host veth ISOLATED ENVIRONMENT ${local})

if(TARGET dapple-verbs)
  set(on_verbs "$<TARGET_FILE:dapple-any-test> --gtest_filter=OnVerbs.*:Joint.*"
    "${conformance} --gtest_filter=Regions.*:SharedQueue.*:Windows.*")
  list(JOIN on_verbs " && " on_verbs)
  dapple_add_test(any COMMAND sh -fc ${on_verbs} ON verbs ENVIRONMENT ${mixed} DAPPLE_TEST_SCALE=5)
endif()
