# What only dapple-shm promises. The scripted peer borrows the provider's own wire code.
add_library(dapple-scripted-peer STATIC scripted_peer.cpp
  ${PROJECT_SOURCE_DIR}/providers/shm/handshake.cpp ${PROJECT_SOURCE_DIR}/providers/shm/mapping.cpp)
target_link_libraries(dapple-scripted-peer PUBLIC dapple-test-support dapple)

dapple_add_test_program(dapple-shm-test
  copy_test.cpp mappable_test.cpp process.cpp protocol_test.cpp ring_test.cpp short_cut_test.cpp
  slot_test.cpp staging_test.cpp wakeup_test.cpp
  LIBRARIES dapple-scripted-peer dapple-test-support)
dapple_add_test(shm COMMAND dapple-shm-test ON shm-direct shm-staged ISOLATED LABELS sanitize)
