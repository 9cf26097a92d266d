foreach(test debian installed embedded)
  dapple_add_test(package.${test} LABELS package TIMEOUT 1200
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${test} ${PROJECT_BINARY_DIR})
endforeach()
