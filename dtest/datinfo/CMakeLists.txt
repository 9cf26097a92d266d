dapple_tool(datinfo generate.cpp main.cpp qualify.cpp qualify_cases.cpp qualify_trial.cpp
  survey.cpp text_report.cpp transfer.cpp)

# Error messages point to datinfo, so every build has it.
find_package(nlohmann_json 3 QUIET)
if(nlohmann_json_FOUND)
  target_sources(datinfo PRIVATE json_report.cpp)
  target_link_libraries(datinfo PRIVATE nlohmann_json::nlohmann_json)
  # Optimising the JSON library costs much compile time and saves none worth having.
  set_source_files_properties(json_report.cpp PROPERTIES COMPILE_OPTIONS -O0)
else()
  message(STATUS "datinfo --json is left out: nlohmann_json was not found")
  target_sources(datinfo PRIVATE no_json.cpp)
endif()
