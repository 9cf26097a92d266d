dapple_add_test_program(site-heap-test heap_test.cpp LIBRARIES dapple-test-support)

set(habits ${CMAKE_CURRENT_SOURCE_DIR}/habits)
foreach(group files devices tools valgrind)
  dapple_add_test(site.${group} COMMAND ${habits} ${group} ISOLATED)
endforeach()

add_executable(as-on as_on.cpp)
