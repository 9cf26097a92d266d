# One suite for every provider. test/scripts/CMakeLists.txt says where it runs.
dapple_add_test_program(dapple-conformance
  adapter_test.cpp address_test.cpp api_table.cpp busy_cno_test.cpp client_rules_test.cpp connection_test.cpp database_test.cpp
  dying_peer_test.cpp endpoint_test.cpp event_test.cpp extension_test.cpp fairness_test.cpp footprint.cpp
  memory_test.cpp misuse_test.cpp model_test.cpp order_test.cpp process_test.cpp resource_test.cpp
  confinement_test.cpp fork_test.cpp limit_test.cpp
  shared_queue_test.cpp silent_caller_test.cpp transfer_test.cpp transfer_error_test.cpp
  LIBRARIES dapple-test-support ${CMAKE_DL_LIBS})

# Again on the routes of a busy connection: see test/support/polling.h. The tests left out would count the
# harness's own calls and memory, fill their EVDs, or only make connections by the hundred.
set(not_polled Adapter.* Exhaustion.* Leaks.* Frugality.* SharedMemoryOnly.* Extensions.CountersCountAndReset
  Confined.* Fork.ChildOpens* Reported*
  TransferEvents.ResizeUnderLoad* TransferEvents.CompletionsOutnumbering* TransferEvents.EvdThatIsNeverEmptied*)
list(JOIN not_polled ":" not_polled)
set(chosen *)
if(DAPPLE_SANITIZE)
  set(chosen ClientRule?.*:Flushing.*:SharedQueue.*:Transfer*:Windows.*)
endif()
set(polled COMMAND dapple-conformance --gtest_filter=${chosen}-${not_polled} ISOLATED
  ENVIRONMENT DAPPLE_TEST_POLLED=1 DAPPLE_TEST_SCALE=5)
dapple_add_test(conformance.polled ${polled} ON shm-direct LABELS sanitize)
dapple_add_test(conformance.polled ${polled} ON shm-staged)

add_executable(dapple-unloader unloader.cpp)
target_link_libraries(dapple-unloader PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(dapple-conformance dapple-unloader)

target_compile_definitions(dapple-conformance PRIVATE
  DAPPLE_FUNCTIONS_PAGE="${PROJECT_SOURCE_DIR}/docs/functions.md"
  DAPPLE_UNLOADER="$<TARGET_FILE:dapple-unloader>" DAPPLE_LIBDAT2="$<TARGET_FILE:dat2>")
