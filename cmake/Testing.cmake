# Functions that build and register tests. docs/testing.md describes them.
option(DAPPLE_FUZZ "Build the libFuzzer targets (needs Clang)" OFF)
option(DAPPLE_UNITY_TESTS "Compile each test program as one translation unit" OFF)
set(DAPPLE_GTEST_SOURCE "" CACHE PATH "GoogleTest's sources, for targets that have no built copy")
set(DAPPLE_TEST_SCRIPTS ${PROJECT_SOURCE_DIR}/test/scripts)

# The tests use datinfo and datperf, which a build without them may leave out.
find_package(nlohmann_json 3 REQUIRED)

if(DAPPLE_GTEST_SOURCE)
  add_library(gtest STATIC ${DAPPLE_GTEST_SOURCE}/src/gtest-all.cc)
  target_include_directories(gtest SYSTEM PUBLIC ${DAPPLE_GTEST_SOURCE}/include PRIVATE ${DAPPLE_GTEST_SOURCE})
  target_compile_options(gtest PRIVATE -O0 -w)
  add_library(gtest_main STATIC ${DAPPLE_GTEST_SOURCE}/src/gtest_main.cc)
  target_link_libraries(gtest_main PUBLIC gtest Threads::Threads)
  add_library(GTest::gtest ALIAS gtest)
  add_library(GTest::gtest_main ALIAS gtest_main)
else()
  find_package(GTest REQUIRED)
endif()

# These build less than "all": what is installed, and what the tests with that label need.
add_custom_target(product)
add_dependencies(product dat2 dat datinfo datperf datstat dtest dapltest)
foreach(label sanitize cross)
  add_custom_target(${label}-tests)
  add_dependencies(${label}-tests product)
endforeach()

# dapple_add_test_program(NAME SOURCE... [LIBRARIES LIBRARY...])
# A GoogleTest executable, bin/NAME. It gets GoogleTest's main unless it has its own.
function(dapple_add_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" LIBRARIES)
  add_executable(${name} ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gtest_main GTest::gtest Threads::Threads)
endfunction()

# dapple_add_test(NAME COMMAND WORD... [ON PLACE...] [ISOLATED] [TIMEOUT SECONDS] [VM_CPUS COUNT]
#                 [ENVIRONMENT NAME=VALUE...] [LABELS LABEL...])
# Registers NAME, or NAME.PLACE for each place that test/scripts/run-on knows. The first word may be
# an executable target. The test runs in the top of the build tree, and exit status 77 skips it.
# The virtual machine has one processor unless told otherwise, since a second doubles its cost.
function(dapple_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg ISOLATED "TIMEOUT;VM_CPUS" "COMMAND;ON;ENVIRONMENT;LABELS")
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 300)
  endif()
  if(NOT arg_VM_CPUS)
    set(arg_VM_CPUS 1)
  endif()
  if(NOT arg_ON)
    set(arg_ON host)
  endif()
  list(POP_FRONT arg_COMMAND program)
  if(TARGET ${program})
    foreach(label IN LISTS arg_LABELS)
      if(TARGET ${label}-tests)
        add_dependencies(${label}-tests ${program})
      endif()
    endforeach()
    set(program ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:${program}>)
  endif()
  if(arg_ISOLATED)
    set(isolated --isolated)
  endif()
  foreach(place IN LISTS arg_ON)
    string(REGEX REPLACE "\\.host$" "" test ${name}.${place})
    # No test makes or reads a key in the user's own folder.
    set(config ${PROJECT_BINARY_DIR}/config)
    add_test(NAME ${test} WORKING_DIRECTORY ${PROJECT_BINARY_DIR}
      COMMAND ${DAPPLE_TEST_SCRIPTS}/run-on ${isolated} ${place} env XDG_CONFIG_HOME=${config} ${arg_ENVIRONMENT} ${program} ${arg_COMMAND})
    set_tests_properties(${test} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT ${arg_TIMEOUT} LABELS "${place};${arg_LABELS}")
    if(place MATCHES "^(verbs|cma|scm|ucm|siw|fabric-verbs)$")
      set_property(TEST ${test} APPEND PROPERTY LABELS vm)
      set_tests_properties(${test} PROPERTIES PROCESSORS ${arg_VM_CPUS}
        ENVIRONMENT "ROCE_VM_TIMEOUT=${arg_TIMEOUT};ROCE_VM_CPUS=${arg_VM_CPUS}")
    endif()
  endforeach()
endfunction()

# dapple_add_fuzzer(NAME SOURCE... [LIBRARIES LIBRARY...])
# A libFuzzer target, bin/fuzz-NAME, and a short seeded run of it from test/fuzz/corpus/NAME.
# Without DAPPLE_FUZZ the sources are only entered in the compilation database, for clang-tidy.
function(dapple_add_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" LIBRARIES)
  if(DAPPLE_FUZZ)
    add_executable(fuzz-${name} ${arg_UNPARSED_ARGUMENTS})
    target_compile_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
    target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
    dapple_add_test(fuzz.${name} LABELS fuzz
      COMMAND ${DAPPLE_TEST_SCRIPTS}/fuzz $<TARGET_FILE:fuzz-${name}> ${PROJECT_SOURCE_DIR}/test/fuzz/corpus/${name})
  else()
    add_library(fuzz-${name} OBJECT EXCLUDE_FROM_ALL ${arg_UNPARSED_ARGUMENTS})
    # clang-tidy may be of another version than the libFuzzer that is installed.
    file(GLOB clang_includes /usr/lib/llvm-*/lib/clang/*/include)
    find_path(FUZZER_INCLUDE_DIR fuzzer/FuzzedDataProvider.h PATHS ${clang_includes})
    target_compile_options(fuzz-${name} PRIVATE $<$<BOOL:${FUZZER_INCLUDE_DIR}>:-idirafter${FUZZER_INCLUDE_DIR}>)
  endif()
  target_link_libraries(fuzz-${name} PRIVATE ${arg_LIBRARIES})
endfunction()
