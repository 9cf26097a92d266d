if(NOT TARGET dapple-verbs)
  return()
endif()
set(provider ${PROJECT_SOURCE_DIR}/providers/verbs)

dapple_add_test_program(dapple-verbs-wire-test wire_test.cpp sizing_test.cpp ucm_wire_test.cpp
  ${provider}/cma_wire.cpp ${provider}/hca.cpp ${provider}/scm_wire.cpp ${provider}/sizing.cpp ${provider}/ucm_wire.cpp
  LIBRARIES dapple-base)
dapple_add_test(verbs.wire COMMAND dapple-verbs-wire-test LABELS sanitize)

dapple_add_test_program(dapple-verbs-test
  datagram_test.cpp device_event_test.cpp driver_test.cpp handover_test.cpp limits_test.cpp scm_test.cpp settings_test.cpp
  ucm_test.cpp ${provider}/scm_wire.cpp ${provider}/ucm_wire.cpp LIBRARIES dapple-test-support dapple-base)

add_library(ucm-on-roce MODULE ucm_on_roce.c)
set_target_properties(ucm-on-roce PROPERTIES C_VISIBILITY_PRESET default C_EXTENSIONS ON
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(ucm-on-roce PRIVATE _GNU_SOURCE)
target_link_libraries(ucm-on-roce PRIVATE ibverbs ${CMAKE_DL_LIBS})
add_dependencies(dapple-verbs-test ucm-on-roce)
target_compile_definitions(dapple-verbs-test PRIVATE DAPPLE_UCM_ON_ROCE="$<TARGET_FILE:ucm-on-roce>")

# Removal takes the device from the whole guest, so it has a boot to itself.
dapple_add_test(verbs.device COMMAND dapple-verbs-test --gtest_filter=-*.Removal* ON verbs)
dapple_add_test(verbs.removal COMMAND dapple-verbs-test --gtest_filter=*.Removal* ON verbs)

dapple_add_test(verbs.rows COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/rows bin/dapple-conformance ON scm)

dapple_add_test(verbs.with-stock ON cma scm
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/with-stock lib "^(dtest-wait|dtestx-imm|dapltest-threads)")

dapple_add_test(datinfo.qualify COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/qualify $<TARGET_FILE:datinfo> ISOLATED)
dapple_add_test(verbs.ucm COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/ucm $<TARGET_FILE:ucm-on-roce> ON ucm TIMEOUT 1800)
dapple_add_test(verbs.iwarp COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/iwarp ON siw TIMEOUT 900)

# Dapple's tools on Dapple, against Debian's tools on Debian's library.
set(pairing ${PROJECT_SOURCE_DIR}/test/tools/pairing)
set(cases "^(dtest-wait|dapltest-threads)$")
dapple_add_test(tools.stock-server COMMAND ${pairing} /usr/bin bin ${cases} ON cma)
dapple_add_test(tools.stock-client COMMAND ${pairing} bin /usr/bin ${cases} ON scm)
