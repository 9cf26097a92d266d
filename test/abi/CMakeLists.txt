# The tables were measured on uDAPL 2.1.10 and compat-dapl 1.2.19, on x86-64. facts.awk gives their format.
set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(include ${PROJECT_SOURCE_DIR}/include)

dapple_add_test(abi.facts-2.0 LABELS cross
  COMMAND ${here}/check-facts ${CMAKE_C_COMPILER} ${here}/dat-2.0-abi.tsv 1124 ${include} dat2/dat_registry.h)
dapple_add_test(abi.facts-1.2 LABELS cross
  COMMAND ${here}/check-facts ${CMAKE_C_COMPILER} ${here}/dat-1.2-abi.tsv 973 ${include} dat/dat_registry.h)
dapple_add_test(abi.facts-ib LABELS cross
  COMMAND ${here}/check-facts ${CMAKE_C_COMPILER} ${here}/dat-ib-abi.tsv 337 ${include} dat2/dat_ib_extensions.h)

dapple_add_test(abi.exports-2.0 LABELS cross
  COMMAND ${here}/check-exports $<TARGET_FILE:dat2> ${here}/dat-2.0-abi.tsv libdat2.so.2 DAT_2.0)
dapple_add_test(abi.exports-1.2 LABELS cross
  COMMAND ${here}/check-exports $<TARGET_FILE:dat> ${here}/dat-1.2-abi.tsv libdat.so.1 DAT_1.2)

dapple_add_test(abi.headers COMMAND ${here}/check-headers ${CMAKE_C_COMPILER} ${CMAKE_CXX_COMPILER} ${include})
