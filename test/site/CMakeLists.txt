dapple_add_test_program(site-heap-test heap_test.cpp LIBRARIES dapple-test-support)

set(habits ${CMAKE_CURRENT_SOURCE_DIR}/habits)
foreach(group files devices tools valgrind)
  dapple_add_test(site.${group} COMMAND ${habits} ${group} ISOLATED)
endforeach()

add_executable(as-on as_on.cpp)
# With DAT_OVERRIDE set, the suite makes no memfd for a registry of its own.
set(brief ISOLATED ENVIRONMENT DAPPLE_TEST_SCALE=3 DAT_OVERRIDE=absent.conf)
set(suite $<TARGET_FILE:dapple-conformance>)
set(moving_data --gtest_filter=Adapter.*:ClientRule?.*:Extensions.*:Transfer*:Windows.*)
dapple_add_test(site.linux-3.10 ${brief} ON shm-direct
  COMMAND as-on linux-3.10 ${suite} --gtest_filter=-SharedMemoryOnly.AnotherUserCannotConnect)
dapple_add_test(site.linux-3.10 ${brief} ON net COMMAND as-on linux-3.10 ${suite} ${moving_data})
foreach(host docker gvisor)
  dapple_add_test(site.${host} ${brief} ON shm-direct COMMAND as-on ${host} ${suite} ${moving_data})
endforeach()

if(TARGET dapple-verbs)
  add_library(site-old-rdma-core MODULE old_rdma_core.c)
  target_compile_definitions(site-old-rdma-core PRIVATE _GNU_SOURCE)
  set_target_properties(site-old-rdma-core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  dapple_add_test(site.old-rdma-core ON verbs ENVIRONMENT LD_PRELOAD=$<TARGET_FILE:site-old-rdma-core> DAPL_IB_PKEY=0xffff
    COMMAND sh -c "bin/datinfo --check rxe-cma && bin/datinfo --check rxe-scm")
endif()
