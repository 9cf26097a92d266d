# Precompiles the system headers for each target that has enough sources to repay it, which about
# halves their compile time. It is off by default because it hides a missing #include.
option(DAPPLE_PRECOMPILE "Precompile system headers" OFF)

function(dapple_precompile_headers folder)
  set(headers algorithm array atomic chrono functional list map memory mutex optional span string thread
    unordered_map vector)
  cmake_path(IS_PREFIX test_folder ${folder} is_test)
  if(is_test)
    list(APPEND headers gtest/gtest.h)
  else()
    list(APPEND headers boost/intrusive/list.hpp)
  endif()
  list(TRANSFORM headers REPLACE ".+" "<\\0>")

  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(sources ${target} SOURCES)
    list(FILTER sources INCLUDE REGEX "\\.cpp$")
    list(LENGTH sources count)
    if(count GREATER 5)
      target_precompile_headers(${target} PRIVATE ${headers})
    endif()
  endforeach()

  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(child IN LISTS children)
    dapple_precompile_headers(${child})
  endforeach()
endfunction()

if(DAPPLE_PRECOMPILE)
  set(test_folder ${PROJECT_SOURCE_DIR}/test)
  dapple_precompile_headers(${PROJECT_SOURCE_DIR})
endif()
