# Spin models of the protocols that tests cannot explore in full.
foreach(model lock revocation tickets turns wakeup)
  dapple_add_test(model.${model} LABELS models
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-model ${CMAKE_CURRENT_SOURCE_DIR}/${model}.pml)
endforeach()
