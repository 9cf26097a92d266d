add_library(corrupter MODULE corrupter.cpp)
target_link_libraries(corrupter PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(corrupter PROPERTIES CXX_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(pairing ${CMAKE_CURRENT_SOURCE_DIR}/pairing)
set(check ${CMAKE_CURRENT_SOURCE_DIR}/check)

dapple_add_test(tools.ours COMMAND ${pairing} bin bin "^(dtest|dapltest)-" ON shm-direct ISOLATED)
# Each of stock's full dtest runs sleeps for a second, so those that differ only in local options are left out.
set(mixed "^dtest-(wait|large|one-way|write-|data-check)|^dapltest-(quit|send|write|read|threads|rsp|perf)")
dapple_add_test(tools.stock-server COMMAND ${pairing} /usr/bin bin "${mixed}" ON shm-direct ISOLATED)
dapple_add_test(tools.stock-client COMMAND ${pairing} bin /usr/bin "${mixed}" ON shm-direct ISOLATED)

dapple_add_test(tools.usage COMMAND ${check} usage LABELS sanitize)
dapple_add_test(tools.loopback COMMAND ${check} loopback ON shm-direct shm-staged LABELS sanitize)
dapple_add_test(tools.alone COMMAND ${check} alone ON shm-direct ISOLATED LABELS sanitize)
dapple_add_test(tools.server COMMAND ${check} server ON shm-direct ISOLATED LABELS sanitize)
dapple_add_test(tools.corruption COMMAND ${check} corruption ON shm-direct ISOLATED
  ENVIRONMENT CORRUPTER=$<TARGET_FILE:corrupter>)
