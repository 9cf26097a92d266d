foreach(api dat dat2)
  add_library(test-provider-${api} MODULE provider.c)
  set_target_properties(test-provider-${api} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()
target_compile_definitions(test-provider-dat PRIVATE FOR_DAT_1_2)

dapple_add_test_program(registry-test conf_test.cpp foreign_test.cpp open_test.cpp LIBRARIES dat2 ${CMAKE_DL_LIBS})
add_dependencies(registry-test test-provider-dat2)
target_compile_definitions(registry-test PRIVATE
  SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/samples"
  TEST_PROVIDER="$<TARGET_FILE:test-provider-dat2>"
  $<$<TARGET_EXISTS:dapple-verbs>:HAVE_VERBS>)
dapple_add_test(registry COMMAND registry-test LABELS sanitize cross)

add_executable(registry-loader loader.c)
target_link_libraries(registry-loader PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(registry-loader dat dat2 test-provider-dat test-provider-dat2)
foreach(case moved privileged)
  dapple_add_test(registry.${case}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-loading ${case} $<TARGET_FILE:registry-loader> $<TARGET_FILE_DIR:dat2>
      $<TARGET_FILE:test-provider-dat2> $<TARGET_FILE:test-provider-dat>)
endforeach()

dapple_add_test(registry.stock-providers ON cma
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-stock-providers $<TARGET_FILE_DIR:dat2> ${DAPPLE_TEST_SCRIPTS}/stock-suite)
