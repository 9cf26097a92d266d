# What only dapple-shm promises. The scripted peer borrows the provider's own wire code.
add_library(dapple-scripted-peer STATIC scripted_peer.cpp
  ${PROJECT_SOURCE_DIR}/providers/shm/handshake.cpp ${PROJECT_SOURCE_DIR}/providers/shm/mapping.cpp)
target_link_libraries(dapple-scripted-peer PUBLIC dapple-test-support dapple-base)

dapple_add_test_program(dapple-shm-test
  copy_test.cpp copy_trials_test.cpp copy_watch.cpp eager_test.cpp long_copy_test.cpp
  lock_test.cpp mappable_test.cpp polled_pair.cpp polled_run_test.cpp process.cpp protocol_test.cpp ring_test.cpp short_cut_test.cpp slot_test.cpp
  staging_test.cpp stopped_target_test.cpp wakeup_test.cpp wide_ring_test.cpp wiretap.cpp
  LIBRARIES dapple-scripted-peer dapple-test-support ${CMAKE_DL_LIBS})
dapple_add_test(shm COMMAND dapple-shm-test ON shm-direct ISOLATED LABELS sanitize)
dapple_add_test(shm COMMAND dapple-shm-test --gtest_filter=-Direct* ON shm-staged ISOLATED LABELS sanitize)
