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

# Tests preload it too, into programs that have no sanitizer among others.
add_library(bench-unreachable MODULE unreachable.cpp)
target_compile_options(bench-unreachable PRIVATE -fno-sanitize=all)
target_link_options(bench-unreachable PRIVATE -fno-sanitize=all)
set_target_properties(bench-unreachable PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
