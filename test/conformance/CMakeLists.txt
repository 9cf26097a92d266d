# One suite for every provider. test/scripts/CMakeLists.txt says where it runs.
dapple_add_test_program(dapple-conformance
  connection_test.cpp endpoint_test.cpp transfer_test.cpp transfer_error_test.cpp
  LIBRARIES dapple-test-support)
