dapple_add_test(datinfo COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/cases host $<TARGET_FILE:datinfo> ISOLATED LABELS sanitize)
if(TARGET dapple-verbs)
  dapple_add_test(datinfo COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/cases vm $<TARGET_FILE:datinfo> ON verbs)
endif()
