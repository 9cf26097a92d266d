# One suite for every provider. test/scripts/CMakeLists.txt says where it runs.
dapple_add_test_program(dapple-conformance
  adapter_test.cpp client_rules_test.cpp connection_test.cpp endpoint_test.cpp event_test.cpp extension_test.cpp
  memory_test.cpp shared_queue_test.cpp transfer_test.cpp transfer_error_test.cpp
  LIBRARIES dapple-test-support)
