add_library(dat12-newer-side SHARED newer_side.cpp)
target_link_libraries(dat12-newer-side PRIVATE dat2)
set_target_properties(dat12-newer-side PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

dapple_add_test_program(dat12-test fixture.cpp handles_test.cpp misuse_test.cpp queries_test.cpp
  transfers_test.cpp
  LIBRARIES dat dat12-newer-side)
target_compile_definitions(dat12-test PRIVATE ABI_TABLE="${PROJECT_SOURCE_DIR}/test/abi/dat-1.2-abi.tsv")
# The library defines these calls with its own names for the 1.2 types, which UBSan cannot match.
target_compile_options(dat12-test PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)

dapple_add_test(dat12 COMMAND dat12-test ON shm-direct net ISOLATED LABELS sanitize)
dapple_add_test(dat12 COMMAND dat12-test ON shm-staged ISOLATED LABELS sanitize cross)
if(TARGET dapple-verbs)
  dapple_add_test(dat12 COMMAND dat12-test ON cma scm)
endif()
