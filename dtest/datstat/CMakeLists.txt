dapple_tool(datstat adapter.cpp host.cpp main.cpp process.cpp rates.cpp text_report.cpp waits.cpp words.cpp)

# The log points to datstat, so every build has it.
find_package(nlohmann_json 3 QUIET)
if(nlohmann_json_FOUND)
  target_sources(datstat PRIVATE json_report.cpp)
  target_link_libraries(datstat PRIVATE nlohmann_json::nlohmann_json)
  # Optimising the JSON library costs much compile time and saves none worth having.
  set_source_files_properties(json_report.cpp PROPERTIES COMPILE_OPTIONS -O0)
else()
  message(STATUS "datstat --json is left out: nlohmann_json was not found")
  target_sources(datstat PRIVATE no_json.cpp)
endif()
