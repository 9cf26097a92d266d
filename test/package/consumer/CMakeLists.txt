# A project that uses Dapple in each of the ways that CMake offers.
cmake_minimum_required(VERSION 3.21)
project(Consumer LANGUAGES C)

if(WAY STREQUAL find_package)
  find_package(Dapple 1.0 REQUIRED)
elseif(WAY STREQUAL FetchContent)
  include(FetchContent)
  FetchContent_Declare(Dapple GIT_REPOSITORY ${DAPPLE_URL} GIT_TAG main)
  FetchContent_MakeAvailable(Dapple)
elseif(WAY STREQUAL add_subdirectory)
  # The folders that FetchContent chose, so that the library is compiled once for both.
  add_subdirectory(${CMAKE_BINARY_DIR}/_deps/dapple-src _deps/dapple-build)
endif()

foreach(library dat2 dat)
  add_executable(open-${library} open.c)
  target_compile_definitions(open-${library} PRIVATE "HEADER=<${library}/udat.h>")
  target_link_libraries(open-${library} PRIVATE Dapple::${library})
endforeach()
