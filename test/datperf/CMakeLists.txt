set(here ${CMAKE_CURRENT_SOURCE_DIR})

dapple_add_test_program(datperf-timing-test timing_test.cpp LIBRARIES tool_timing)
dapple_add_test(datperf.timing COMMAND datperf-timing-test)

add_executable(datperf-faulty faulty_posts.cpp)
target_link_libraries(datperf-faulty PRIVATE datperf_parts)
target_link_options(datperf-faulty PRIVATE
  LINKER:--wrap=dat_ep_post_send,--wrap=dat_ep_post_rdma_write,--wrap=dat_ep_post_rdma_read)

add_executable(datperf-traced traced_calls.cpp)
target_link_libraries(datperf-traced PRIVATE datperf_parts)
target_link_options(datperf-traced PRIVATE LINKER:--wrap=dat_evd_dequeue,--wrap=dat_cno_wait,--wrap=dat_srq_post_recv)

dapple_add_test(datperf.files COMMAND ${here}/files LABELS sanitize)
dapple_add_test(datperf.measure COMMAND ${here}/measure ON shm-direct shm-staged LABELS sanitize)
dapple_add_test(datperf.shapes COMMAND ${here}/shapes ON shm-direct shm-staged)
dapple_add_test(datperf.failures COMMAND ${here}/failures ON shm-direct)
dapple_add_test(datperf.bench COMMAND ${here}/bench)
if(TARGET dapple-net)
  dapple_add_test(datperf.measure COMMAND ${here}/measure ON veth)
  dapple_add_test(datperf.shapes COMMAND ${here}/shapes ON net)
endif()
