if(NOT TARGET dapple-verbs)
  return()
endif()
set(provider ${PROJECT_SOURCE_DIR}/providers/verbs)

dapple_add_test_program(dapple-verbs-wire-test wire_test.cpp
  ${provider}/cma_wire.cpp ${provider}/hca.cpp ${provider}/scm_wire.cpp LIBRARIES dapple-base)
dapple_add_test(verbs.wire COMMAND dapple-verbs-wire-test LABELS sanitize)

dapple_add_test_program(dapple-verbs-test
  datagram_test.cpp device_event_test.cpp handover_test.cpp limits_test.cpp scm_test.cpp settings_test.cpp
  LIBRARIES dapple-test-support)

# Removal takes the device from the whole guest, so it has a boot to itself.
dapple_add_test(verbs.device COMMAND dapple-verbs-test --gtest_filter=-*.Removal* ON verbs)
dapple_add_test(verbs.removal COMMAND dapple-verbs-test --gtest_filter=*.Removal* ON verbs)

dapple_add_test(verbs.rows COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/rows bin/dapple-conformance ON scm)

dapple_add_test(verbs.with-stock ON cma scm
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/with-stock lib "^(dtest-wait|dtestx-imm|dapltest-threads)")

# Dapple's tools on Dapple, against Debian's tools on Debian's library.
set(pairing ${PROJECT_SOURCE_DIR}/test/tools/pairing)
set(cases "^(dtest-wait|dapltest-threads)$")
dapple_add_test(tools.stock-server COMMAND ${pairing} /usr/bin bin ${cases} ON cma)
dapple_add_test(tools.stock-client COMMAND ${pairing} bin /usr/bin ${cases} ON scm)
