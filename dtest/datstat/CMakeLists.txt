find_package(nlohmann_json 3 QUIET)
if(NOT nlohmann_json_FOUND)
  message(STATUS "datstat is left out: nlohmann_json was not found")
  return()
endif()

dapple_tool(datstat adapter.cpp host.cpp json_report.cpp main.cpp process.cpp rates.cpp text_report.cpp waits.cpp words.cpp)
target_link_libraries(datstat PRIVATE nlohmann_json::nlohmann_json)
# Optimising the JSON library costs much compile time and saves none worth having.
set_source_files_properties(json_report.cpp PROPERTIES COMPILE_OPTIONS -O0)
