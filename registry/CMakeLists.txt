target_sources(dapple PRIVATE
  conf_file.cpp conf_parser.cpp extensions.cpp foreign.cpp last_failure.cpp libraries.cpp outdated.cpp
  registry.cpp text.cpp)
