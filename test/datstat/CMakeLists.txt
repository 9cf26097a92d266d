dapple_add_test_program(datstat-test datstat.cpp log_test.cpp puppet.cpp record_test.cpp stuck_test.cpp view_test.cpp
  ../shm/process.cpp LIBRARIES dapple-test-support nlohmann_json::nlohmann_json)
add_dependencies(datstat-test datstat)
target_compile_definitions(datstat-test PRIVATE DAPPLE_DATSTAT="$<TARGET_FILE:datstat>")

# The suites whose names begin with "Any" hold for every adapter.
dapple_add_test(datstat COMMAND datstat-test ON shm-direct LABELS sanitize)
dapple_add_test(datstat COMMAND datstat-test --gtest_filter=Any* ON net ISOLATED)
if(TARGET dapple-fabric)
  dapple_add_test(datstat COMMAND datstat-test --gtest_filter=AnyLog.* ON fabric-tcp ISOLATED)
endif()
dapple_add_test(datstat.joint COMMAND datstat-test --gtest_filter=AnyLog.*:AnyView.* ON net ISOLATED
  ENVIRONMENT DAPPLE_TEST_IA=dapple)
if(TARGET dapple-verbs)
  dapple_add_test(datstat COMMAND datstat-test --gtest_filter=Any*-*.PeerIsUnreachable:*MustServe ON scm)
endif()
