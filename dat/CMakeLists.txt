# The public libraries each hold the whole of Dapple, and work as lone files.
function(dapple_public_library target major minor)
  add_library(${target} SHARED code_names.cpp common_calls.cpp core.cpp ${ARGN})
  add_library(Dapple::${target} ALIAS ${target})

  set(symbol_version DAT_${major}.${minor})
  set(exports ${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
  configure_file(exports.map.in ${exports} @ONLY)

  target_include_directories(${target} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_compile_definitions(${target} PRIVATE DAPPLE_API_MAJOR=${major})
  target_compile_options(${target} PRIVATE -fno-plt -fno-semantic-interposition -fno-tree-slp-vectorize)
  target_link_libraries(${target} PRIVATE $<BUILD_INTERFACE:dapple>)
  # Never unloaded, because a client may dlclose it while a progress thread is running.
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
  if(NOT DAPPLE_SANITIZE)
    # A client may bring an older C++ run time. libgcc_s stays shared: cancellation unwinds through it.
    target_link_options(${target} PRIVATE -static-libstdc++ LINKER:--gc-sections LINKER:-z,defs)
  endif()
  set_target_properties(${target} PROPERTIES
    SOVERSION ${major}
    CXX_VISIBILITY_PRESET default
    LINK_DEPENDS ${exports})

  # The unversioned link is a run-time file: MPI libraries pass it to dlopen.
  install(TARGETS ${target} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT runtime)
endfunction()

dapple_public_library(dat2 2 0 v2_calls.cpp)
dapple_public_library(dat 1 2 v1_calls.cpp v1_codes.cpp v1_layouts.cpp)
