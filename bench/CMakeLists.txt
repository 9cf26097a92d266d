# Small programs that scripts/bench runs beside datperf. They are not installed.
add_compile_options(-O2)

foreach(program baseline far-link scale)
  string(REPLACE - _ source ${program}.cpp)
  add_executable(bench-${program} ${source})
  target_link_libraries(bench-${program} PRIVATE tool_common tool_timing)
endforeach()

foreach(library dat2 dat)
  add_executable(bench-pingpong-${library} pingpong.cpp)
  target_include_directories(bench-pingpong-${library} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_compile_definitions(bench-pingpong-${library} PRIVATE UDAT_HEADER="${library}/udat.h")
  target_link_libraries(bench-pingpong-${library} PRIVATE ${library} tool_timing)
endforeach()
