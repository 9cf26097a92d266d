cmake_minimum_required(VERSION 3.21)
project(Dapple VERSION 1.0.0 DESCRIPTION "uDAPL, the DAT API, over shared memory, verbs and TCP" LANGUAGES C CXX)

include(GNUInstallDirs)
include(cmake/BuildOptions.cmake)

foreach(folder base include dapl providers registry dat dtest man)
  add_subdirectory(${folder})
endforeach()
include(cmake/Packaging.cmake)

if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(bench)
  add_subdirectory(examples)
  option(BUILD_TESTING "Build the tests" ON)
  if(BUILD_TESTING)
    enable_testing()
    add_subdirectory(test)
  endif()
endif()

include(cmake/PrecompiledHeaders.cmake)
