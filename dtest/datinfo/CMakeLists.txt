find_package(nlohmann_json 3 QUIET)
if(NOT nlohmann_json_FOUND)
  message(STATUS "datinfo is left out: nlohmann_json was not found")
  return()
endif()

dapple_tool(datinfo generate.cpp json_report.cpp main.cpp qualify.cpp qualify_cases.cpp qualify_trial.cpp
  survey.cpp text_report.cpp transfer.cpp)
target_link_libraries(datinfo PRIVATE nlohmann_json::nlohmann_json)
# Optimising the JSON library costs much compile time and saves none worth having.
set_source_files_properties(json_report.cpp PROPERTIES COMPILE_OPTIONS -O0)
