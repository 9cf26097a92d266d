# The command-line tools. They use the public API alone, but for datstat, which reads the core's records.
add_subdirectory(common)

# dapple_tool(NAME SOURCE...) builds and installs one tool on the shared plumbing.
function(dapple_tool name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE tool_common)
  file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(${name} PROPERTIES INSTALL_RPATH $ORIGIN/${libraries})
  install(TARGETS ${name} RUNTIME COMPONENT tools)
endfunction()

foreach(tool datinfo datperf datstat dtest dapltest)
  add_subdirectory(${tool})
endforeach()
