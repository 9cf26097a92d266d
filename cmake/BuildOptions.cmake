# Compiler settings and the build tree's layout, which mirrors an installed prefix.
option(DAPPLE_WERROR "Treat warnings as errors" OFF)
set(DAPPLE_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_options(-Wall -Wextra -Wconversion $<$<BOOL:${DAPPLE_WERROR}>:-Werror>)
if(CMAKE_UNITY_BUILD OR DAPPLE_UNITY_TESTS)
  # GCC takes each source file of a unity build for a header.
  add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
endif()
if(DAPPLE_SANITIZE)
  add_compile_options(-fsanitize=${DAPPLE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  # C clients may pass any integer as a DAT enumeration, and without -fstrict-enums no compiler minds.
  add_compile_options(-fno-sanitize=enum)
  add_link_options(-fsanitize=${DAPPLE_SANITIZE})
  # GCC warns that ThreadSanitizer ignores fences. Ours order memory that other processes share,
  # which it does not see at all.
  add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-tsan>)
endif()

find_package(Threads REQUIRED)

# A message crosses many small files, so they are optimised as one.
set(DAPPLE_WHOLE_PROGRAM OFF)
if(CMAKE_BUILD_TYPE STREQUAL Release AND NOT DAPPLE_SANITIZE)
  include(CheckIPOSupported)
  check_ipo_supported(RESULT DAPPLE_WHOLE_PROGRAM LANGUAGES CXX)
endif()

# dapple_add_part(NAME SOURCE... [WHOLE_PROGRAM])
# A static library that goes into each of the two public ones. Tests may link it too.
function(dapple_add_part name)
  cmake_parse_arguments(PARSE_ARGV 1 arg WHOLE_PROGRAM "" "")
  add_library(${name} STATIC ${arg_UNPARSED_ARGUMENTS})
  target_compile_options(${name} PRIVATE -fno-plt -fno-semantic-interposition)
  if(arg_WHOLE_PROGRAM AND DAPPLE_WHOLE_PROGRAM)
    set_target_properties(${name} PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
    target_link_options(${name} INTERFACE ${CMAKE_CXX_COMPILE_OPTIONS_IPO})
  endif()
endfunction()
