# The benchmarks' baselines time themselves as datperf does.
add_library(tool_timing STATIC timing.cpp)
target_include_directories(tool_timing PUBLIC ${PROJECT_SOURCE_DIR})

find_package(nlohmann_json 3 QUIET)
if(NOT nlohmann_json_FOUND)
  message(STATUS "datperf is left out: nlohmann_json was not found")
  return()
endif()

add_library(datperf_parts OBJECT
  eager.cpp main.cpp payload.cpp peer.cpp queues.cpp report.cpp saved.cpp session.cpp traffic.cpp transfers.cpp)
target_link_libraries(datperf_parts PUBLIC tool_common tool_timing PRIVATE nlohmann_json::nlohmann_json)
# What is timed is optimised in every build; what reads files need not be in any.
set_source_files_properties(eager.cpp payload.cpp queues.cpp transfers.cpp PROPERTIES COMPILE_OPTIONS -O2)
set_source_files_properties(saved.cpp PROPERTIES COMPILE_OPTIONS -O0)

dapple_tool(datperf)
target_link_libraries(datperf PRIVATE datperf_parts)
