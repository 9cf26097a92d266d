# One libFuzzer target for each parser of outside input.
dapple_add_fuzzer(conf conf.cpp ${PROJECT_SOURCE_DIR}/registry/conf_parser.cpp ${PROJECT_SOURCE_DIR}/registry/text.cpp
  LIBRARIES dapple-base)

set(net_protocol greeting.cpp outbox.cpp pieces.cpp probe.cpp receives.cpp requester.cpp responder.cpp session.cpp)
list(TRANSFORM net_protocol PREPEND ${PROJECT_SOURCE_DIR}/providers/net/)
dapple_add_fuzzer(net net.cpp ${net_protocol} LIBRARIES dapple-base)
dapple_add_fuzzer(scm-handshake scm_handshake.cpp ${PROJECT_SOURCE_DIR}/providers/verbs/scm_wire.cpp)
dapple_add_fuzzer(ucm-message ucm_message.cpp ${PROJECT_SOURCE_DIR}/providers/verbs/scm_wire.cpp
  ${PROJECT_SOURCE_DIR}/providers/verbs/ucm_wire.cpp)
dapple_add_fuzzer(cma-rejection cma_rejection.cpp ${PROJECT_SOURCE_DIR}/providers/verbs/cma_wire.cpp LIBRARIES dapple-base)
dapple_add_fuzzer(shm-message shm_message.cpp ${PROJECT_SOURCE_DIR}/providers/shm/handshake.cpp LIBRARIES dapple-base)
dapple_add_fuzzer(shm-state shm_state.cpp LIBRARIES dapple-scripted-peer)
if(DAPPLE_FUZZ)
  # shm-state drives the library itself, so the parts that read shared memory report their coverage.
  set(readers half.cpp inbound.cpp inbound_rdma.cpp link.cpp outbound.cpp outbound_help.cpp outbound_routes.cpp
    outbound_short_cuts.cpp peer_blocks.cpp remote_memory.cpp source.cpp source_attendance.cpp)
  list(TRANSFORM readers PREPEND ${PROJECT_SOURCE_DIR}/providers/shm/)
  set_source_files_properties(${readers} TARGET_DIRECTORY dapple PROPERTIES COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
endif()
